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
LONGEST_BACKGROUND = 120
PAUSED = "cubinet-paused"
SERVERS = [PAUSED, "sccache", "weed"]

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    memory: int


def adopt_daemons() -> None:
    """A daemon then stays among this process's descendants, where it is measured."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    name: str
    is_zombie: bool
    cpu: float
    memory: int


def descendants() -> list[Process]:
    children: dict[int, list[Process]] = {}
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        try:
            with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
                name, rest = file.read(1024).split(b"(", 1)[1].rsplit(b") ", 1)
        except (OSError, IndexError):
            continue
        fields = rest.split()
        seconds = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
        memory = int(fields[21]) * resource.getpagesize()
        process = Process(pid, int(fields[1]), name.decode(errors="replace"), fields[0] == b"Z", seconds, memory)
        children.setdefault(process.parent, []).append(process)
    found = list(children.get(os.getpid(), []))
    for process in found:
        found.extend(children.get(process.pid, []))
    return found


def cpu_seconds() -> float:
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return ended.ru_utime + ended.ru_stime + sum(process.cpu for process in descendants())


def wait_for_background() -> float:
    """Waits for work that a build has left running, which would slow the next. Returns the seconds that this took."""
    start = time.perf_counter()
    while True:
        processes = descendants()
        for process in processes:
            if process.is_zombie and process.parent == os.getpid():
                os.waitpid(process.pid, os.WNOHANG)
        waited = time.perf_counter() - start
        if waited > LONGEST_BACKGROUND or all(process.is_zombie or process.name in SERVERS for process in processes):
            return waited
        time.sleep(SAMPLE_SECONDS)


def run(command: Command, folder: Path, environment: Mapping[str, str]) -> str:
    done = subprocess.run(
        command, cwd=folder, env={**os.environ, **environment}, capture_output=True, check=False, text=True
    )
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(map(str, command))} failed in {folder}:\n{done.stdout}{done.stderr}")
    return done.stdout


def measure(commands: Iterable[Command], folder: Path, environment: Mapping[str, str]) -> Cost:
    """Memory is sampled, so it is 0 for commands that end before the first sample.

    It leaves out the compilers that were paused before, which may be another contender's. The kernel adds the CPU time of
    a resumed compiler to no parent's, so that is sampled too.
    """
    peak, has_ended = 0, threading.Event()
    earlier = {process.pid for process in descendants() if process.name == PAUSED}
    resumed: dict[int, float] = {}

    def sample() -> None:
        nonlocal peak
        while not has_ended.wait(SAMPLE_SECONDS):
            processes = descendants()
            peak = max(peak, sum(process.memory for process in processes if process.pid not in earlier))
            paused = {process.pid for process in processes if process.name == PAUSED}
            resumed.update((process.pid, process.cpu) for process in processes if process.parent in paused)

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
    return Cost(wall, cpu_seconds() - cpu_before + sum(resumed.values()), peak)
