"""Measures builds with a server that is already running, and has none of their results yet."""

import argparse
import json
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from .measure import Cost, measure, run

REPOSITORY = Path(__file__).parent.parent
RECORDING = REPOSITORY / "bench/stages.json"
FLAGS = ["--cuda", "12.9", "--arch", "75,80,86,89,90,120"]


class Checkout:
    """A copy of a project, with an empty local cache."""

    def __init__(self, cubinet: Path, project: str, top: Path, environment: dict[str, str]) -> None:
        self.cubinet, self.folder = cubinet, Path(tempfile.mkdtemp(dir=top)) / "project"
        self.environment = {**environment, "CUBINET_CACHE_DIR": str(self.folder.with_name("cache"))}
        shutil.copytree(REPOSITORY / project, self.folder, ignore=shutil.ignore_patterns("build", "cubinet.lock"))
        self.call("lock", "--cuda", "12.9")
        self.call("build", "--dry-run", *FLAGS)

    def call(self, *words: str) -> str:
        return run([self.cubinet, *words], self.folder, self.environment)

    def build(self) -> tuple[Cost, list[Any]]:
        script = 'report="$1"; shift; exec "$@" > "$report"'
        report = self.folder.with_name("report.json")
        command: list[str | Path] = ["sh", "-c", script, "sh", report, self.cubinet, "build", "--json", *FLAGS]
        cost = measure([command], self.folder, self.environment)
        return cost, sorted(json.loads(report.read_text())["steps"], key=lambda step: step["label"])

    def programs(self) -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in (self.folder / "build/release/bin").iterdir()}


def cache(cubinet: Path, address: str, top: Path) -> None:
    """One home fills the server, and another builds from it."""
    writer = {"CUBINET_REMOTE_CACHE": address, "CUBINET_REMOTE_WRITE": "1"}
    ci = Checkout(cubinet, "examples/collectives", top, writer)
    laptop = Checkout(cubinet, "examples/collectives", top, {**ci.environment, "CUBINET_HOME": str(top / "home")})
    cold, _ = ci.build()
    ci.call("cache", "upload")
    warm, _ = laptop.build()
    print(f"cold {cold.wall:.2f} s, {cold.cpu:.2f} CPU s; from the server {warm.wall:.2f} s, {warm.cpu:.2f} CPU s")
    print(f"{cold.wall / warm.wall:.1f} times as fast; same bytes: {ci.programs() == laptop.programs()}")
    print(laptop.call("cache", "stats"))


def own_seconds(cost: Cost, steps: list[Any]) -> float:
    here = (stage for step in steps for stage in step["stages"] if not stage["remote"]["ran"])
    return cost.cpu - float(sum(stage["timing"]["cpu_seconds"] for stage in here))


def row(here: Any, with_workers: list[Any]) -> list[str | int]:
    """Traffic is the mean of the file's stages of this tool that ran on a worker."""
    sent = [stage["remote"] for stage in with_workers if stage["tool"] == here["tool"] and stage["remote"]["ran"]]
    traffic = [sum(one[name] for one in sent) // max(len(sent), 1) for name in ("bytes_sent", "bytes_received")]
    arch = "".join(re.findall(r"\d+", here["arch"] or "")[:1])
    return [here["tool"], arch, round(here["timing"]["cpu_seconds"] * 1000), here["timing"]["memory"], *traffic]


def record(cubinet: Path, address: str, top: Path) -> None:
    """Writes down each stage's time here and its traffic with workers, for the simulation."""
    remote = {
        "CUBINET_REMOTE_EXECUTOR": address,
        "CUBINET_REMOTE_SHARE_CORES": "0",
        "CUBINET_REMOTE_JOBS": "1",
        "CUBINET_JOBS": "1",
        "CUBINET_REMOTE_TIMEOUT": "60",
    }
    # The tools go up once, and belong to no stage.
    Checkout(cubinet, "examples/saxpy", top, remote).build()
    files, own = [], [0.0, 0.0]
    for project in ("bench/workloads/suite", "bench/workloads/thrust"):
        alone, helped = Checkout(cubinet, project, top, {}), Checkout(cubinet, project, top, remote)
        builds = [alone.build(), helped.build()]
        print(f"{project}: same bytes: {alone.programs() == helped.programs()}\n{helped.call('cache', 'stats')}")
        own = [seconds + own_seconds(*build) for seconds, build in zip(own, builds, strict=True)]
        for here, there in zip(builds[0][1], builds[1][1], strict=True):
            if here["label"].endswith(".cu"):
                files.append([row(stage, there["stages"]) for stage in here["stages"]])
    millis = [round(seconds * 1000 / len(files)) for seconds in own]
    recording = {"own_millis_alone": millis[0], "own_millis_with_workers": millis[1], "files": files}
    RECORDING.write_text(json.dumps(recording).replace(' ["', '\n["').replace(' [["', '\n[["') + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.remote", description=__doc__)
    parser.add_argument("what", choices=["cache", "record"])
    parser.add_argument("address", help="as grpc://HOST:PORT")
    parser.add_argument("--cubinet", type=Path, default=REPOSITORY / "target/release/cubinet")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as top:
        {"cache": cache, "record": record}[options.what](options.cubinet.resolve(), options.address, Path(top))


main()
