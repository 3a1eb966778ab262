"""Results as Markdown tables and as a chart."""

import math
import statistics
from collections.abc import Iterable

from .contenders import LAUNCHER, MANIFEST, OURS, PEERS, PLAIN
from .scenarios import SCENARIOS, Result
from .workloads import WORKLOADS

WAYS = {MANIFEST: ("By manifest", "#0072b2"), LAUNCHER: ("As CMake's launcher", "#e69f00")}
MANY = "No-op, 1,000 sources"


def table(heads: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join("| " + " | ".join(row) + " |" for row in [heads, ["---"] * len(heads), *rows])


class Report:
    def __init__(self, results: list[Result]) -> None:
        self.groups: dict[tuple[str, str], dict[str, Result]] = {}
        for result in results:
            self.groups.setdefault((result.workload, result.scenario), {})[result.contender] = result

    def differences(self) -> list[Result]:
        """Builds whose code is not plain nvcc's."""
        checked = (group for group in self.groups.values() if PLAIN in group)
        return [result for group in checked for result in group.values() if result.code != group[PLAIN].code]

    def gains(self) -> dict[str, dict[str, float]]:
        """For each scenario and way in: the best peer's wall time over ours, as the workloads' geometric mean."""
        ratios: dict[str, dict[str, list[float]]] = {}
        thrust = {workload.name for workload in WORKLOADS if workload.uses_thrust}
        for (workload, scenario), group in self.groups.items():
            peers = [group[peer].cost.wall for peer in PEERS if peer in group]
            is_left_out = scenario == "no-op" and workload != "many" or scenario == "arch" and workload in thrust
            for way in OURS:
                if peers and way in group and not is_left_out:
                    title = MANY if workload == "many" else SCENARIOS[scenario]
                    ratios.setdefault(title, {}).setdefault(way, []).append(min(peers) / group[way].cost.wall)
        return {
            title: {way: statistics.geometric_mean(all_) for way, all_ in ways.items()}
            for title, ways in ratios.items()
        }

    def markdown(self) -> str:
        gains = self.gains()
        summary = [
            [title, *(f"{ways[way]:.2f}×" if way in ways else "" for way in WAYS)] for title, ways in gains.items()
        ]
        parts = [table(["Best peer's time over ours", *(name for name, _ in WAYS.values())], summary)]
        contenders = [name for name in PEERS + OURS if any(name in group for group in self.groups.values())]
        rows = [
            [workload, scenario, *(self.cell(group, name) for name in contenders)]
            for (workload, scenario), group in sorted(self.groups.items(), key=lambda item: item[0][0])
        ]
        parts.append("Wall seconds; then wall time, CPU time and peak memory as ratios to plain nvcc's.")
        parts.append(table(["Workload", "Scenario", *contenders], rows))
        return "\n\n".join(parts)

    @staticmethod
    def cell(group: dict[str, Result], contender: str) -> str:
        if contender not in group:
            return ""
        ours = group[contender].cost
        seconds = f"{ours.wall:.3f}" if ours.wall < 1 else f"{ours.wall:.1f}"
        if contender == PLAIN or PLAIN not in group:
            return seconds
        plain = group[PLAIN].cost
        pairs = [(ours.wall, plain.wall), (ours.cpu, plain.cpu), (ours.memory, plain.memory)]
        return f"{seconds} ({', '.join(f'{a / b:.2f}' if a and b else '–' for a, b in pairs)})"

    def chart(self) -> str:
        """Bars on a logarithmic scale that start at 1×."""
        gains, left, per_doubling = self.gains(), 260, 80
        largest = max((gain for ways in gains.values() for gain in ways.values()), default=1)
        doublings, height = max(1, math.ceil(math.log2(largest))), 40 * len(gains) + 60
        width = max(left + doublings * per_doubling + 50, 640)
        parts = [f'<rect width="{width}" height="{height}" fill="white"/>']
        for step in range(doublings + 1):
            x = left + step * per_doubling
            parts.append(f'<path d="M{x} 30V{height - 25}" stroke="#ccc"/>')
            parts.append(f'<text x="{x}" y="{height - 8}" text-anchor="middle">{2**step}×</text>')
        for index, (way, (name, colour)) in enumerate(WAYS.items()):
            parts.append(f'<text x="{left + index * 110}" y="18" fill="{colour}" font-weight="bold">{name}</text>')
            for row, ways in enumerate(gains.values()):
                if way in ways:
                    y, length = 36 + row * 40 + index * 15, math.log2(ways[way]) * per_doubling
                    parts.append(f'<path d="M{left} {y + 7}h{length:.1f}" stroke="{colour}" stroke-width="13"/>')
                    parts.append(f'<text x="{left + max(length, 0) + 5:.1f}" y="{y + 12}">{ways[way]:.1f}×</text>')
        parts += [f'<text x="10" y="{55 + row * 40}">{title}</text>' for row, title in enumerate(gains)]
        frame = f'xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        return f'<svg {frame} font-family="sans-serif" font-size="13">\n' + "\n".join(parts) + "\n</svg>\n"
