"""Stands in front of a real server, and adds the fault that the file `fault` names. Calls are logged in `calls`.

Usage: middleman.py PORT PORT_OF_THE_SERVER
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import zstandard
from buildgrid._protos.build.bazel.remote.execution.v2 import remote_execution_pb2 as api
from buildgrid._protos.google.bytestream import bytestream_pb2 as bytestream
from buildgrid._protos.google.longrunning import operations_pb2 as operations
from buildgrid._protos.google.rpc import error_details_pb2, status_pb2

Code = grpc.StatusCode
ZSTD = api.Compressor.ZSTD
SMALL_BATCH = 4000
channel = grpc.insecure_channel(f"127.0.0.1:{sys.argv[2]}", [("grpc.enable_http_proxy", 0)])


def unpack(data):
    return zstandard.ZstdDecompressor().decompressobj().decompress(data)


class Call:
    """One call. Each method that is named as in the protocol yields the answers to it."""

    def __init__(self, path, context):
        self.path, self.context = path, context
        self.name = path.rsplit("/", 1)[1]
        self.fault = Path("fault").read_text()
        with open("calls", "a+") as calls:
            calls.seek(0)
            self.is_first = f"{self.name} " not in calls.read()
        headers = dict(context.invocation_metadata())
        self.log(f"{self.name} x-api-key={headers.get('x-api-key')}")
        if self.fault == "silent":
            self.hang()
        elif self.fault == "slow":
            time.sleep(0.7)
        elif self.fault == "refuses":
            context.abort(Code.UNAUTHENTICATED, f"who is\n{headers['authorization']}?")
        elif self.fault == "stumbles" and self.is_first:
            status = status_pb2.Status(code=Code.RESOURCE_EXHAUSTED.value[0])
            status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay={"nanos": 20_000_000}))
            context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
            context.abort(Code.RESOURCE_EXHAUSTED, "")
        elif self.fault == "stalls-uploads" and self.name in ("BatchUpdateBlobs", "Write"):
            while Path("fault").read_text() == self.fault:
                time.sleep(0.02)

    def log(self, line):
        with open("calls", "a") as calls:
            calls.write(line + "\n")

    def hang(self):
        while self.context.is_active():
            time.sleep(0.05)
        self.context.abort(Code.CANCELLED, "")

    def forward(self, *requests):
        answer_type = TYPES[self.name][1]
        call = channel.stream_stream(self.path, lambda request: request.SerializeToString(), answer_type.FromString)
        try:
            yield from call(iter(requests))
        except grpc.RpcError as error:
            self.context.abort(error.code(), error.details())

    def check_batch(self, digests):
        if self.fault == "small-and-compressed" and sum(digest.size_bytes for digest in digests) > SMALL_BATCH:
            self.context.abort(Code.INVALID_ARGUMENT, "the batch is too large")

    def damage(self, data):
        is_hit = self.fault == "damages" and data.startswith(b"\x7fELF")
        return data[:-1] + bytes([data[-1] ^ 1]) if is_hit else data

    def GetCapabilities(self, request):
        (answer,) = self.forward(request)
        offer = answer.cache_capabilities
        if self.fault == "small-and-compressed":
            offer.max_batch_total_size_bytes = SMALL_BATCH
            offer.supported_compressors.append(ZSTD)
            offer.supported_batch_update_compressors.append(ZSTD)
        elif self.fault == "takes-no-large-blob":
            offer.max_cas_blob_size_bytes = 100_000
        elif self.fault == "other-digest":
            offer.digest_functions[:] = [api.DigestFunction.SHA512]
        yield answer

    def BatchUpdateBlobs(self, request):
        self.check_batch(blob.digest for blob in request.requests)
        if self.fault == "full":
            status = {"code": Code.RESOURCE_EXHAUSTED.value[0], "message": "no space"}
            refusals = [{"digest": blob.digest, "status": status} for blob in request.requests]
            yield api.BatchUpdateBlobsResponse(responses=refusals)
            return
        if self.fault == "refuses-large-blobs" and any(blob.digest.size_bytes > 1 << 20 for blob in request.requests):
            self.context.abort(Code.INVALID_ARGUMENT, "a blob is too large")
        for blob in request.requests:
            if blob.compressor == ZSTD:
                self.log("zstd in a batch")
                blob.data, blob.compressor = unpack(blob.data), 0
        yield from self.forward(request)

    def BatchReadBlobs(self, request):
        self.check_batch(request.digests)
        (answer,) = self.forward(api.BatchReadBlobsRequest(digests=request.digests))
        for blob in answer.responses:
            blob.data = self.damage(blob.data)
            if self.fault == "evicts" and blob.data.startswith(b"\x7fELF"):
                blob.data, blob.status.code = b"", Code.NOT_FOUND.value[0]
            if ZSTD in request.acceptable_compressors:
                blob.data, blob.compressor = zstandard.compress(blob.data), ZSTD
        yield answer

    def Write(self, *requests):
        name, data = requests[0].resource_name, b"".join(request.data for request in requests)
        self.log(f"to {name}")
        if self.fault == "full":
            self.context.abort(Code.RESOURCE_EXHAUSTED, "no space")
        if "/compressed-blobs/zstd/" not in name:
            yield from self.forward(*requests)
            return
        name = name.replace("compressed-blobs/zstd", "blobs")
        (_,) = self.forward(bytestream.WriteRequest(resource_name=name, data=unpack(data), finish_write=True))
        yield bytestream.WriteResponse(committed_size=len(data))

    def Read(self, request):
        self.log(f"from {request.resource_name}")
        name = request.resource_name.replace("compressed-blobs/zstd", "blobs")
        data = b"".join(chunk.data for chunk in self.forward(bytestream.ReadRequest(resource_name=name)))
        if self.fault == "evicts":
            self.context.abort(Code.NOT_FOUND, "")
        data = self.damage(data) if name == request.resource_name else zstandard.compress(data)
        for start in range(0, len(data), 1 << 20):
            yield bytestream.ReadResponse(data=data[start : start + (1 << 20)])

    def Execute(self, request):
        if self.fault == "lacks-an-input" and self.is_first:
            self.context.abort(Code.FAILED_PRECONDITION, "an input is missing")
        if self.fault == "has-no-worker":
            operation = operations.Operation(name="waiting")
            operation.metadata.Pack(api.ExecuteOperationMetadata(stage=api.ExecutionStage.QUEUED))
            yield operation
            self.hang()
        for operation in self.forward(request):
            if operation.done and self.fault in ("drops-stream", "forgets") and self.is_first:
                unfinished[operation.name] = operation
                yield operations.Operation(name=operation.name)
                self.context.abort(Code.UNAVAILABLE, "the stream is lost")
            if operation.done:
                self.change_result(operation.response)
            yield operation

    def WaitExecution(self, request):
        if self.fault == "forgets":
            self.context.abort(Code.NOT_FOUND, "no such operation")
        yield from [unfinished[request.name]] if request.name in unfinished else self.forward(request)

    def change_result(self, packed):
        response = api.ExecuteResponse.FromString(packed.value)
        result = response.result
        if self.fault == "adds-outputs":
            first = result.output_files[0]
            for path in (first.path + ".extra", "extra", str(Path("extra").absolute())):
                result.output_files.add(path=path, digest=first.digest)
            result.output_symlinks.add(path="extra-link", target=first.path)
        elif self.fault == "fails":
            result.Clear()
            result.exit_code, result.stderr_raw = 127, b"wrong processor"
        packed.Pack(response)


unfinished = {}
TYPES = {
    "GetCapabilities": (api.GetCapabilitiesRequest, api.ServerCapabilities),
    "GetActionResult": (api.GetActionResultRequest, api.ActionResult),
    "UpdateActionResult": (api.UpdateActionResultRequest, api.ActionResult),
    "FindMissingBlobs": (api.FindMissingBlobsRequest, api.FindMissingBlobsResponse),
    "BatchUpdateBlobs": (api.BatchUpdateBlobsRequest, api.BatchUpdateBlobsResponse),
    "BatchReadBlobs": (api.BatchReadBlobsRequest, api.BatchReadBlobsResponse),
    "Write": (bytestream.WriteRequest, bytestream.WriteResponse),
    "Read": (bytestream.ReadRequest, bytestream.ReadResponse),
    "Execute": (api.ExecuteRequest, operations.Operation),
    "WaitExecution": (api.WaitExecutionRequest, operations.Operation),
}


class Handler(grpc.GenericRpcHandler):
    def service(self, details):
        name = details.method.rsplit("/", 1)[1]
        if name not in TYPES:
            return None

        def answer(requests, context):
            call = Call(details.method, context)
            yield from getattr(call, name, call.forward)(*requests)

        return grpc.stream_stream_rpc_method_handler(
            answer, TYPES[name][0].FromString, lambda message: message.SerializeToString()
        )


server = grpc.server(ThreadPoolExecutor(64), [Handler()])
server.add_insecure_port(f"127.0.0.1:{sys.argv[1]}")
server.start()
server.wait_for_termination()
