"""Takes one contender through the scenarios of one workload."""

import functools
import json
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .contenders import MANIFEST, OURS, Checkout, Tools
from .measure import Cost, run
from .outputs import fingerprint
from .workloads import Workload

ARCHS, ONE_MORE = [75, 80, 90], 89
NO_OP_RUNS = 21

SCENARIOS = {
    "cold": "Cold, empty cache",
    "no-op": "No-op",
    "clone": "Fresh clone, warm cache",
    "comment": "Comment in a shared header",
    "host": "Host-code edit",
    "kernel": "Kernel edit",
    "arch": "One more architecture",
    "dev": "Cold, `--profile dev`",
}


@dataclass
class Result:
    workload: str
    scenario: str
    contender: str
    cost: Cost
    stage_runs: dict[str, int]
    """For Cubinet: how often each stage ran."""
    code: object = None
    """Equal for two builds with the same code."""


def median(costs: list[Cost]) -> Cost:
    return Cost(
        statistics.median(cost.wall for cost in costs),
        statistics.median(cost.cpu for cost in costs),
        max(cost.memory for cost in costs),
    )


def applies(scenario: str, workload: Workload, contender: str) -> bool:
    if scenario == "dev":
        return contender == MANIFEST and bool(workload.shared_header)
    return bool(workload.shared_header) or scenario == "no-op"


def add_comment(header: Path) -> None:
    header.write_text("// One more line of explanation.\n" + header.read_text())


def play(
    contender: str, workload: Workload, scenarios: list[str], tools: Tools, top: Path, edits: int
) -> Iterator[Result]:
    """The edit scenarios follow one another in one checkout; a code edit gives the median of `edits`."""
    wanted = [name for name in SCENARIOS if name in scenarios and applies(name, workload, contender)]

    def result(scenario: str, checkout: Checkout, cost: Cost) -> Iterator[Result]:
        runs = {}
        if contender in OURS:
            stats = run([tools.cubinet, "cache", "stats", "--json", "--reset"], top, checkout.environment)
            runs = json.loads(stats)["stage_runs"]
        if scenario in wanted:
            is_checked = scenario != "dev" and bool(workload.shared_header)
            code = fingerprint(checkout.build_folder, tools.toolkit / "bin/cuobjdump") if is_checked else None
            yield Result(workload.name, scenario, contender, cost, runs, code)

    def after(change: Callable[[], None], checkout: Checkout, times: int) -> Cost:
        costs = []
        for _ in range(times):
            change()
            costs.append(checkout.build(ARCHS))
        return median(costs)

    if "dev" in wanted:
        with Checkout(contender, workload, tools, top / "dev", "first") as checkout:
            yield from result("dev", checkout, checkout.build([], "dev"))
    if not set(wanted) - {"dev"}:
        return
    with Checkout(contender, workload, tools, top, "first") as first:
        yield from result("cold", first, first.build(ARCHS))
        yield from result("no-op", first, after(lambda: None, first, NO_OP_RUNS))
        if "clone" in wanted:
            with Checkout(contender, workload, tools, top, "second") as second:
                yield from result("clone", second, second.build(ARCHS))
        if "comment" in wanted:
            header = first.folder / workload.shared_header
            yield from result("comment", first, after(lambda: add_comment(header), first, 1))
        for scenario, edit in (("host", workload.host_edit), ("kernel", workload.kernel_edit)):
            if scenario in wanted and edit:
                change = functools.partial(edit.apply, first.folder)
                yield from result(scenario, first, after(change, first, edits))
        if "arch" in wanted:
            yield from result("arch", first, first.build(sorted([*ARCHS, ONE_MORE])))
