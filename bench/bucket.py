"""An S3 server on this machine, behind a link that delays each packet and counts the bytes."""

import asyncio
import json
import socket
import subprocess
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

NAME, KEY, SECRET = "bench", "bench", "no secret"
LONGEST_START = 120


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@dataclass
class Traffic:
    sent: int = 0
    received: int = 0
    requests: int = 0


class Link:
    """Opening a connection takes one round trip, as does each request. The bandwidth is not limited."""

    def __init__(self, server_port: int, round_trip: float) -> None:
        self.server_port, self.round_trip, self.port = server_port, round_trip, free_port()
        self.traffic = Traffic()
        loop = asyncio.new_event_loop()
        self.listener = loop.run_until_complete(asyncio.start_server(self.join, "127.0.0.1", self.port))
        threading.Thread(target=loop.run_forever, daemon=True).start()

    def take_traffic(self) -> Traffic:
        traffic, self.traffic = self.traffic, Traffic()
        return traffic

    async def join(self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        await asyncio.sleep(self.round_trip)
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self.server_port)
        await asyncio.gather(self.carry(from_client, to_server, True), self.carry(from_server, to_client, False))

    async def carry(self, source: asyncio.StreamReader, target: asyncio.StreamWriter, is_upward: bool) -> None:
        under_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

        async def deliver() -> None:
            while True:
                due, data = await under_way.get()
                await asyncio.sleep(due - time.monotonic())
                if not data or target.is_closing():
                    target.close()
                    return
                target.write(data)

        delivery = asyncio.create_task(deliver())
        with suppress(ConnectionError):
            while data := await source.read(1 << 20):
                if is_upward:
                    self.traffic.sent += len(data)
                    self.traffic.requests += data.startswith((b"GET /", b"PUT /", b"HEAD /", b"POST /"))
                else:
                    self.traffic.received += len(data)
                under_way.put_nowait((time.monotonic() + self.round_trip / 2, data))
        under_way.put_nowait((0, b""))
        await delivery


@contextmanager
def bucket(weed: Path, folder: Path, round_trip: float) -> Iterator[Link]:
    """SeaweedFS, with one bucket."""
    folder.mkdir()
    identity = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "identities.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    options = "-dir=. -ip=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=1000 -volume.max=20 -s3"
    options += " -s3.config=identities.json -s3.port.iceberg=0 -filer.localSocket=filer.sock -s3.localSocket=s3.sock"
    command = [str(weed), "server", *options.split(), *(f"-{name}={port}" for name, port in ports.items())]
    with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server:
        try:
            first_object = f"http://127.0.0.1:{ports['filer.port']}/buckets/{NAME}/ready"
            started = time.monotonic()
            while True:
                with suppress(OSError):
                    urllib.request.urlopen(urllib.request.Request(first_object, b"ready", method="PUT")).close()
                    socket.create_connection(("127.0.0.1", ports["s3.port"])).close()
                    break
                if server.poll() is not None or time.monotonic() - started > LONGEST_START:
                    raise SystemExit(f"SeaweedFS did not start:\n{(folder / 'log').read_text()}")
                time.sleep(0.2)
            yield Link(ports["s3.port"], round_trip)
        finally:
            server.kill()
