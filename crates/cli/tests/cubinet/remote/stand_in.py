"""Stands in for storage services that cannot run here, and for one that fails.

It answers GET and PUT as a web server or S3 does, the JSON API of Google Cloud Storage with its token service, and version 2
of the cache service of GitHub Actions. Each object is a file in `objects`. Each request is a line in `calls`, and the file
`fault` names what is wrong.
"""

import json
import sys
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit

PORT = int(sys.argv[1])
OBJECTS = Path("objects")
ACTIONS = "/twirp/github.actions.results.api.v1.CacheService/"

# GitHub's entries by version and key, oldest first. Only a finalised one is found, and none is replaced.
reserved, finalised = [], []


def file_of(name):
    return OBJECTS / quote(name, safe="")


def store(name, content):
    draft = Path(str(uuid.uuid4()))
    draft.write_bytes(content)
    draft.replace(file_of(name))


def read_number(data):
    length = next(index for index, byte in enumerate(data) if byte < 128) + 1
    return sum((byte & 127) << 7 * index for index, byte in enumerate(data[:length])), data[length:]


def read_message(data):
    """The fields of a protocol buffer, by number."""
    fields = {}
    while data:
        tag, data = read_number(data)
        value, data = read_number(data)
        if tag & 7 == 2:
            value, data = data[:value].decode(), data[value:]
        fields[tag >> 3] = value
    return fields


def signed_address(entry):
    """A message of `ok` and an address."""
    url = f"http://127.0.0.1:{PORT}/entries/{reserved.index(entry)}?sig=signature".encode()
    return b"\x08\x01\x12" + bytes([len(url)]) + url


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        with open("calls", "a") as calls:
            calls.write(f"{self.command} {self.path} {self.headers.get('authorization', 'anonymous')}\n")
        fault = Path("fault").read_text()
        status, content = self.fail(fault) or self.serve(body)
        if fault == "hides-misses" and status == 404:
            status, content = 403, b"<Error><Code>AccessDenied</Code></Error>"
        self.send_response(status)
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        if fault == "hangs-up" and status == 200:
            content, self.close_connection = content[:-1], True
        self.wfile.write(content)

    do_GET = do_PUT = do_POST = answer

    def fail(self, fault):
        writes = self.command == "PUT"
        while Path("fault").read_text() == ("stalls-uploads" if writes else "silent"):
            time.sleep(0.02)
        if fault == "slow" or (fault == "slow-uploads" and writes):
            time.sleep(0.6)
        if fault == "refuses":
            return 403, f"<Error><Code>SignatureDoesNotMatch</Code><Request>{self.headers}</Request></Error>".encode()
        if fault == "throttles" or (fault == "throttles-uploads" and writes):
            return 503, b"<Error><Code>SlowDown</Code></Error>"
        if fault == "full" and writes:
            return 507, b""
        return None

    def serve(self, body):
        url = urlsplit(self.path)
        name, query = url.path, parse_qs(url.query)
        if name.startswith(ACTIONS):
            return self.serve_actions(name.removeprefix(ACTIONS), read_message(body))
        if name == "/token":
            return 200, json.dumps({"access_token": "exchanged", "token_type": "Bearer", "expires_in": 3600}).encode()
        if name.startswith("/upload/storage/v1/b/") and query["uploadType"] == ["media"]:
            store(f"{name.removeprefix('/upload')}/{query['name'][0]}", body)
            return 200, json.dumps({"name": query["name"][0], "size": str(len(body))}).encode()
        if name.startswith("/storage/v1/b/") and query.get("alt") != ["media"]:
            return 400, b""
        file = file_of(unquote(name))
        if self.command == "PUT":
            store(unquote(name), body)
            return 201, b""
        return (200, file.read_bytes()) if file.exists() else (404, b"")

    def serve_actions(self, method, fields):
        if self.headers.get("authorization") != "Bearer runtime-token":
            return 401, b""
        key = fields[2]
        if method == "CreateCacheEntry":
            if (fields[3], key) in reserved:
                return 409, b""
            reserved.append((fields[3], key))
            return 200, signed_address((fields[3], key))
        if method == "FinalizeCacheEntryUpload":
            if file_of(f"/entries/{reserved.index((fields[4], key))}").stat().st_size != fields[3]:
                return 400, b""
            finalised.append((fields[4], key))
            return 200, b"\x08\x01"
        found = [entry for entry in finalised if entry[0] == fields[4] and entry[1].startswith(key)]
        return 200, signed_address(found[-1]) if found else b""


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *details):
        # A client that has given up waiting is no error here.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(*details)


OBJECTS.mkdir()
Server(("127.0.0.1", PORT), Handler).serve_forever()
