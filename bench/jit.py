"""Times kernels that are compiled while a program runs. It needs a GPU, nvcc on PATH, and a Python with the libraries."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.jit_programs import PROGRAMS

REPOSITORY = Path(__file__).resolve().parent.parent
# These have nothing to gain from `exec`, and are timed on kernels that they have not seen.
FOR_NEW_KERNELS = ["load_inline", "use_pch", "no_implicit_headers", "cubinet.load"]


class Runs:
    def __init__(self, cubinet: str, top: Path) -> None:
        self.cubinet = cubinet
        self.top = top

    def variables(self, user: str, cache: str) -> dict[str, str]:
        (self.top / user).mkdir(exist_ok=True)
        own = {"HOME": self.top / user, "XDG_CACHE_HOME": self.top / user / ".cache", "USER": user}
        own |= {
            "CUBINET_HOME": self.top / "home",
            "CUBINET_CACHE_DIR": self.top / cache,
            "SECONDS_FILE": self.top / "s",
        }
        own["PATH"] = os.pathsep.join([str(Path(self.cubinet).parent), os.environ["PATH"]])
        own["PYTHONPATH"] = os.pathsep.join([str(REPOSITORY / "python"), os.environ.get("PYTHONPATH", "")])
        return os.environ | {name: str(value) for name, value in own.items()}

    def run(self, name: str, number: int, user: str, cache: str, under_exec: bool) -> tuple[float, int]:
        """The seconds, and how many stages Cubinet has run."""
        command = [sys.executable, "-B", str(REPOSITORY / "bench/jit_programs.py"), name, str(number)]
        command = [self.cubinet, "--json", "exec", "--", *command] if under_exec else command
        said = subprocess.check_output(command, env=self.variables(user, cache), cwd=self.top / user)
        stages = sum(json.loads(said)["summary"]["stage_runs"].values()) if under_exec else 0
        return float((self.top / "s").read_text()), stages

    def stop(self, cache: str) -> None:
        subprocess.run(
            [self.cubinet, "cache", "stop"], env=self.variables("ann", cache), capture_output=True, check=True
        )


def cell(seconds: list[float]) -> str:
    middle = statistics.median(seconds)
    return f"{middle:.3g} ±{50 * (max(seconds) - min(seconds)) / middle:.0f}%"


def second_user(runs: Runs, name: str, times: int) -> str:
    plain, cold, warm, stages = [], [], [], 0
    for turn in range(times):
        plain.append(runs.run(name, 1, f"plain-{turn}", "none", False)[0])
        cold.append(runs.run(name, 1, f"ann-{turn}", f"cache-{turn}", True)[0])
        runs.stop(f"cache-{turn}")
        seconds, more = runs.run(name, 1, f"bob-{turn}", f"cache-{turn}", True)
        warm.append(seconds)
        stages += more
    return (
        f"| {name} | plain {cell(plain)} | first {cell(cold)} | second {cell(warm)} | {stages} stages in the second |"
    )


def new_kernels(runs: Runs, name: str, times: int) -> str:
    first, *later = (runs.run(name, number, "ann", "cache", False)[0] for number in range(1, times + 2))
    again = runs.run(name, 1, "ann", "cache", False)[0]
    runs.stop("cache")
    return f"| {name} | first {first:.3g} | new {cell(later)} | unchanged {again:.3g} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cubinet", default=str(REPOSITORY / "target/release/cubinet"), help="the program to time")
    parser.add_argument("--second-user", nargs="*", default=[], choices=PROGRAMS, help="plain, then as two users")
    parser.add_argument("--new-kernels", nargs="*", default=[], choices=FOR_NEW_KERNELS, help="one after another")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    for measure, names in ((second_user, options.second_user), (new_kernels, options.new_kernels)):
        for name in names:
            with tempfile.TemporaryDirectory() as top:
                print(measure(Runs(os.path.abspath(options.cubinet), Path(top)), name, options.runs), flush=True)


if __name__ == "__main__":
    main()
