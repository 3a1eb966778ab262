"""Run from the repository's folder: `python3 -m bench --help`."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from .chart import chart
from .contenders import MANIFEST, OURS, PEERS, PLAIN, Tools, cores
from .downloads import Downloads
from .limits import LIMITS
from .measure import adopt_daemons
from .report import Report
from .results import Result, save
from .scenarios import SCENARIOS, play
from .torch_wheels import torch_wheels
from .wheels import wheels
from .workloads import WORKLOADS

REPOSITORY = Path(__file__).parent.parent
QUICK = {"workload": ["suite"], "scenario": ["kernel", "host", "comment"], "contender": [PLAIN, "sccache", MANIFEST]}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=sys.modules["bench"].__doc__)
    add = parser.add_argument
    lists = {
        "workload": [workload.name for workload in WORKLOADS],
        "scenario": list(SCENARIOS),
        "contender": PEERS + OURS,
    }
    for name, choices in lists.items():
        add(f"--{name}", nargs="+", choices=choices, help="default: all")
    add("--quick", action="store_true", help="default to the edits of `suite`, with two peers: a few minutes")
    add("--limits", nargs="+", choices=LIMITS, help="measure these in place of the scenarios")
    add("--wheels", action="store_true", help="time a matrix of wheels in place of the scenarios")
    add("--torch-wheels", action="store_true", help="the same for a torch extension; needs 8 GB of disk")
    add("--runs", "--edits", type=int, default=3, help="how often each cell is timed (default: 3)")
    add("--cores", type=int, help="pin the run to this many cores (default: all)")
    add("--lane", type=int, default=0, help="which cores: runs in lanes 0, 1 and so on have none in common")
    add("--cuda", default="12.9", help="the toolkit: a version or `system` (default: 12.9)")
    add("--cubinet", type=Path, help="the program to time (default: a release build of this checkout)")
    add("--downloads", type=Path, default=REPOSITORY / "target/bench", help="keeps the packages from PyPI")
    add("--json", type=Path, help="write the results to this file after each build, for `python3 -m bench.report`")
    add("--chart", type=Path, help="write an SVG chart to this file")
    options = parser.parse_args()
    for name, choices in lists.items():
        setattr(options, name, getattr(options, name) or (QUICK[name] if options.quick else choices))
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    if options.cores is None and options.lane != 0:
        parser.error("--lane needs --cores")
    if (
        options.cores is not None
        and not 0 <= options.lane * options.cores < (options.lane + 1) * options.cores <= cores()
    ):
        parser.error(f"this machine's {cores()} cores have no lane {options.lane} of {options.cores}")
    return options


def main() -> int:
    options = arguments()
    if not options.cubinet:
        subprocess.run(["cargo", "build", "--release", "--locked"], cwd=REPOSITORY, check=True)
    if options.cores:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[options.lane * options.cores :][: options.cores])
    program = (options.cubinet or REPOSITORY / "target/release/cubinet").resolve()
    tools = Tools(program, options.cuda, Downloads(options.downloads.resolve()))
    adopt_daemons()
    # `timeout` then leaves no server or paused compiler behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    print(f"CUDA {options.cuda}, {cores()} cores\n", flush=True)
    specials = [LIMITS[name] for name in options.limits or []] + ([wheels] if options.wheels else [])
    specials += [torch_wheels] if options.torch_wheels else []
    for special in specials:
        with tempfile.TemporaryDirectory() as top:
            print(special(tools, Path(top)), end="\n\n", flush=True)
    if specials:
        return 0
    results: list[Result] = []
    for name in options.workload:
        workload = next(workload for workload in WORKLOADS if workload.name == name)
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as top,
            closing(play(workload, options.contender, options.scenario, options.runs, tools, Path(top))) as builds,
        ):
            for result in builds:
                results.append(result)
                if result.scenario != "no-op":
                    print(result.line(), file=sys.stderr, flush=True)
                if options.json:
                    save(results, options.json)
    report = Report(results)
    print(report.markdown(every_peer=True))
    if options.chart:
        options.chart.write_text(chart(*report.gains()))
    return int(report.has_wrong_code())


sys.exit(main())
