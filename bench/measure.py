"""Wall time, CPU time and peak memory of commands, with all that they start, daemons included."""

import ctypes
import os
import resource
import subprocess
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
SAMPLE_SECONDS = 0.1

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    memory: int


def adopt_daemons() -> None:
    """A daemon then stays among this process's descendants, where it is measured."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def descendants() -> list[tuple[float, int]]:
    """The CPU seconds and resident bytes of each living descendant."""
    children: dict[int, list[tuple[int, float, int]]] = {}
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        try:
            fields = Path(f"/proc/{pid}/stat").read_bytes().rsplit(b") ", 1)[1].split()
        except (OSError, IndexError):
            continue
        seconds = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
        children.setdefault(int(fields[1]), []).append((pid, seconds, int(fields[21]) * resource.getpagesize()))
    found = list(children.get(os.getpid(), []))
    for pid, _, _ in found:
        found.extend(children.get(pid, []))
    return [(seconds, memory) for _, seconds, memory in found]


def cpu_seconds() -> float:
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return ended.ru_utime + ended.ru_stime + sum(seconds for seconds, _ in descendants())


def run(command: Command, folder: Path, environment: Mapping[str, str]) -> str:
    done = subprocess.run(
        command, cwd=folder, env={**os.environ, **environment}, capture_output=True, check=False, text=True
    )
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(map(str, command))} failed in {folder}:\n{done.stdout}{done.stderr}")
    return done.stdout


def measure(commands: Iterable[Command], folder: Path, environment: Mapping[str, str]) -> Cost:
    """Memory is sampled, so it is 0 for commands that end before the first sample."""
    peak, has_ended = 0, threading.Event()

    def sample() -> None:
        nonlocal peak
        while not has_ended.wait(SAMPLE_SECONDS):
            peak = max(peak, sum(memory for _, memory in descendants()))

    sampler, cpu_before = threading.Thread(target=sample), cpu_seconds()
    sampler.start()
    start = time.perf_counter()
    try:
        for command in commands:
            run(command, folder, environment)
        wall = time.perf_counter() - start
    finally:
        has_ended.set()
        sampler.join()
    return Cost(wall, cpu_seconds() - cpu_before, peak)
