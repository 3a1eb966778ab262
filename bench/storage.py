"""Times Cubinet and sccache on one bucket: a cold build that fills it, and a fresh clone with an empty local cache."""

import argparse
import shutil
import signal
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .bucket import KEY, NAME, SECRET, Link, Traffic, bucket
from .contenders import OURS, Cache, Checkout, Tools, cores
from .downloads import Downloads
from .measure import adopt_daemons, wait_for_background
from .outputs import fingerprint
from .workloads import WORKLOADS, Workload

REPOSITORY = Path(__file__).parent.parent
ALONE, COLD, CLONE = "Cold, no bucket", "Cold, empty bucket", "Fresh clone"


@dataclass(frozen=True)
class Timed:
    scenario: str
    seconds: float
    traffic: Traffic


def variables(link: Link, prefix: str) -> dict[str, str]:
    endpoint = f"http://127.0.0.1:{link.port}"
    return {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
        "CUBINET_REMOTE_CACHE": f"s3://{NAME}/{prefix}?region=us-east-1&endpoint={endpoint}",
        "CUBINET_REMOTE_METADATA": "0",
        "CUBINET_REMOTE_WRITE": "1",
        "SCCACHE_BUCKET": NAME,
        "SCCACHE_ENDPOINT": endpoint,
        "SCCACHE_REGION": "us-east-1",
        "SCCACHE_S3_KEY_PREFIX": prefix,
        "SCCACHE_S3_USE_SSL": "false",
    }


class Machine:
    """One contender. Each build has a new checkout and an empty local cache, at the same paths as on a CI runner."""

    def __init__(self, contender: str, workload: Workload, tools: Tools, link: Link, top: Path) -> None:
        self.contender, self.workload, self.tools, self.link, self.top = contender, workload, tools, link, top
        self.code: list[str] = []

    def build(self, scenario: str, number: int) -> Timed:
        shutil.rmtree(self.top, ignore_errors=True)
        cache = Cache(self.contender, self.tools, self.top, [self.top / "checkout"])
        if scenario != ALONE:
            cache.environment |= variables(self.link, f"{self.workload.name}/{self.contender}/{number}")
        checkout = Checkout(cache, self.workload, self.tools, self.top / "checkout")
        try:
            cache.start_empty()
            self.link.take_traffic()
            seconds = checkout.build(list(self.workload.archs)).wall
            if self.contender in OURS and scenario != ALONE:
                cache.tell("cache", "upload")
            stats = cache.stats()
        finally:
            cache.stop()
        wait_for_background()
        if stats and (stats["remote"]["faults"] or (scenario == CLONE and stats["stage_runs"])):
            raise SystemExit(f"{self.contender} did not build from the bucket: {stats}")
        code = fingerprint(checkout.build_folder, self.tools.toolkit / "bin/cuobjdump")
        if self.code and code != self.code:
            raise SystemExit(f"{self.contender} gave other code in the scenario: {scenario}")
        self.code = code
        return Timed(scenario, seconds, self.link.take_traffic())


def rows(machines: list[Machine], cold_runs: int, runs: int) -> Iterator[str]:
    """The contenders take turns. The clones use what the first cold build has stored."""
    builds = [(scenario, number) for number in range(cold_runs) for scenario in (ALONE, COLD)] + [(CLONE, 0)] * runs
    timed: dict[tuple[str, str], list[Timed]] = defaultdict(list)
    for scenario, number in builds:
        for machine in machines:
            if scenario != ALONE or machine.contender in OURS:
                timed[scenario, machine.contender].append(machine.build(scenario, number))
                print(machine.contender, timed[scenario, machine.contender][-1], file=sys.stderr, flush=True)
    for (scenario, contender), all_runs in timed.items():
        seconds, traffic = [run.seconds for run in all_runs], all_runs[-1].traffic
        wall = f"{statistics.median(seconds):.2f} ({min(seconds):.2f} to {max(seconds):.2f})"
        moved = f"{traffic.requests} | {traffic.received / 1024:.0f} | {traffic.sent / 1024:.0f}"
        yield f"| {machines[0].workload.name} | {scenario} | {contender} | {wall} | {moved} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.storage", description=__doc__)
    add, workloads = parser.add_argument, {workload.name: workload for workload in WORKLOADS}
    add("--workload", nargs="+", choices=workloads, default=["ggml", "torch-cluster"])
    add("--contender", nargs="+", choices=["sccache", *OURS], default=["sccache", *OURS])
    add("--latency", type=float, default=50, help="of a round trip, in milliseconds (default: 50)")
    add("--runs", type=int, default=5, help="how often a clone is timed (default: 5)")
    add("--cold-runs", type=int, default=3, help="how often a cold build is timed (default: 3)")
    add("--cuda", default="12.9", help="the toolkit: a version or `system` (default: 12.9)")
    add("--cubinet", type=Path, default=REPOSITORY / "target/release/cubinet")
    add("--downloads", type=Path, default=REPOSITORY / "target/bench", help="keeps the packages from PyPI")
    options = parser.parse_args()
    if min(options.runs, options.cold_runs) < 1:
        parser.error("--runs and --cold-runs must be at least 1")
    tools = Tools(options.cubinet.resolve(), options.cuda, Downloads(options.downloads.resolve()))
    weed = Path(shutil.which("weed") or tools.ask("tool", "seaweedfs") / "bin/weed")
    adopt_daemons()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    print(f"CUDA {options.cuda}, {cores()} cores, {options.latency:g} ms\n")
    print("| Workload | Build | With | Seconds | Requests | KiB down | KiB up |\n" + "| --- " * 7 + "|", flush=True)
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as top,
        bucket(weed, Path(top, "server"), options.latency / 1000) as link,
    ):
        for name in options.workload:
            machines = [Machine(who, workloads[name], tools, link, Path(top, who)) for who in options.contender]
            print("\n".join(rows(machines, options.cold_runs, options.runs)), flush=True)


main()
