"""Measures builds with a server that is already running, and has none of their results yet."""

import argparse
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from .measure import Cost, measure, run

REPOSITORY = Path(__file__).parent.parent
RECORDING = REPOSITORY / "bench/stages.json"
CHECK = REPOSITORY / "bench/stages-check.json"
ARCHITECTURES = "75,80,86,89,90,120"


@dataclass(frozen=True)
class Program:
    path: Path
    cuda: str


Action = Callable[[Program, str, Path], None]


class Checkout:
    """A copy of a project, with an empty local cache."""

    def __init__(self, cubinet: Program, project: str, top: Path, environment: dict[str, str]) -> None:
        self.flags = ["--cuda", cubinet.cuda, "--arch", ARCHITECTURES]
        self.cubinet, self.folder = cubinet.path, Path(tempfile.mkdtemp(dir=top)) / "project"
        self.environment = {**environment, "CUBINET_CACHE_DIR": str(self.folder.with_name("cache"))}
        shutil.copytree(REPOSITORY / project, self.folder, ignore=shutil.ignore_patterns("build", "cubinet.lock"))
        self.call("lock", "--cuda", cubinet.cuda)
        self.call("build", "--dry-run", *self.flags)

    def call(self, *words: str) -> str:
        return run([self.cubinet, *words], self.folder, self.environment)

    def build(self) -> tuple[Cost, list[Any]]:
        script = 'report="$1"; shift; exec "$@" > "$report"'
        report = self.folder.with_name("report.json")
        command: list[str | Path] = ["sh", "-c", script, "sh", report, self.cubinet, "build", "--json", *self.flags]
        cost = measure([command], self.folder, self.environment)
        return cost, sorted(json.loads(report.read_text())["steps"], key=lambda step: step["label"])

    def programs(self) -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in (self.folder / "build/release/bin").iterdir()}


def cache(cubinet: Program, address: str, top: Path) -> None:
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


def row(here: Any, there: Any) -> list[str | int]:
    """A stage that did not run on a worker has no traffic."""
    traffic = [there["remote"][name] if there["remote"]["ran"] else 0 for name in ("bytes_sent", "bytes_received")]
    arch = "".join(re.findall(r"\d+", here["arch"] or "")[:1])
    return [here["tool"], arch, round(here["timing"]["cpu_seconds"] * 1000), here["timing"]["memory"], *traffic]


def recording(cubinet: Program, address: str, top: Path, projects: list[str]) -> tuple[dict[str, Any], float]:
    """Each stage's time here and its traffic with workers. Also gives the seconds that the builds took with no workers."""
    remote = {
        "CUBINET_REMOTE_EXECUTOR": address,
        "CUBINET_REMOTE_SHARE_CORES": "0",
        "CUBINET_REMOTE_JOBS": "1",
        "CUBINET_JOBS": "1",
        "CUBINET_REMOTE_TIMEOUT": "60",
    }
    # The tools go up once, and belong to no stage.
    Checkout(cubinet, "examples/saxpy", top, remote).build()
    files, own, wall = [], [0.0, 0.0], 0.0
    for project in projects:
        # A worker has no checkpoints, so with them the times here would not stand for its own.
        alone = Checkout(cubinet, project, top, {"CUBINET_CHECKPOINTS": "0"})
        helped = Checkout(cubinet, project, top, remote)
        builds = [alone.build(), helped.build()]
        print(f"{project}: same bytes: {alone.programs() == helped.programs()}\n{helped.call('cache', 'stats')}")
        own = [seconds + own_seconds(*build) for seconds, build in zip(own, builds, strict=True)]
        wall += builds[0][0].wall
        for here, there in zip(builds[0][1], builds[1][1], strict=True):
            if here["label"].endswith(".cu"):
                files.append([row(*stage) for stage in zip(here["stages"], there["stages"], strict=True)])
    millis = [round(seconds * 1000 / len(files)) for seconds in own]
    return {"own_millis_alone": millis[0], "own_millis_with_workers": millis[1], "files": files}, wall


def save(recorded: dict[str, Any], path: Path) -> None:
    path.write_text(json.dumps(recorded).replace(' ["', '\n["').replace(' [["', '\n[["') + "\n")


def record(cubinet: Program, address: str, top: Path) -> None:
    """For the simulation."""
    save(recording(cubinet, address, top, ["bench/workloads/suite", "bench/workloads/thrust"])[0], RECORDING)


def check(cubinet: Program, address: str, top: Path, workers: int) -> None:
    """Records one project, and times a build of it with the server's workers, for the simulation to be held against."""
    project, cores = "bench/workloads/suite", len(os.sched_getaffinity(0))
    recorded, alone = recording(cubinet, address, top, [project])
    remote = {"CUBINET_REMOTE_EXECUTOR": address, "CUBINET_REMOTE_TIMEOUT": "60", "CUBINET_CHECKPOINTS": "0"}
    helped = Checkout(cubinet, project, top, remote)
    runs = [(0, alone), (workers, helped.build()[0].wall)]
    print(helped.call("cache", "stats"))
    save(
        {"runs": [{"cores": cores, "workers": count, "seconds": round(wall, 1)} for count, wall in runs], **recorded},
        CHECK,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.remote", description=__doc__)
    parser.add_argument("what", choices=["cache", "record", "check"])
    parser.add_argument("address", help="as grpc://HOST:PORT")
    parser.add_argument("--workers", type=int, default=1, help="for `check`: how many the server has, on other cores")
    parser.add_argument("--cuda", default="12.9", help="the toolkit: a version or `system` (default: 12.9)")
    parser.add_argument("--cubinet", type=Path, default=REPOSITORY / "target/release/cubinet")
    options = parser.parse_args()
    actions: dict[str, Action] = {"cache": cache, "record": record, "check": partial(check, workers=options.workers)}
    with tempfile.TemporaryDirectory() as top:
        actions[options.what](Program(options.cubinet.resolve(), options.cuda), options.address, Path(top))


main()
