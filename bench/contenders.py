"""The ways to build a project. All use one toolkit, one host compiler, the same flags and every core."""

import os
import shutil
import socket
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from .measure import Command, Cost, measure, run
from .workloads import Workload

PLAIN, MANIFEST, LAUNCHER = "nvcc", "cubinet", "cubinet-cmake"
PEERS = [PLAIN, "ccache", "sccache"]
OURS = [LAUNCHER, MANIFEST]
CORES = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Tools:
    cubinet: Path
    cuda: str

    def ask(self, *words: str) -> Path:
        return Path(subprocess.check_output([self.cubinet, *words], text=True).strip())

    @cached_property
    def toolkit(self) -> Path:
        return self.ask("toolkit", "path", self.cuda)

    def program(self, name: str) -> Path:
        return Path(shutil.which(name) or self.ask("tool", name) / "bin" / name)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Checkout:
    """One contender's copy of a workload. Checkouts under one `top` share a cache."""

    def __init__(self, contender: str, workload: Workload, tools: Tools, top: Path, name: str) -> None:
        self.contender, self.workload, self.tools = contender, workload, tools
        self.folder = top / name
        self.build_folder = self.folder / "build"
        self.configured_archs: list[int] = []
        workload.write(self.folder)
        cache = str(top / "cache")
        self.environment = {
            "CUBINET_CACHE_DIR": cache,
            "CCACHE_DIR": cache,
            "CCACHE_BASEDIR": str(self.folder),
            "CCACHE_NOHASHDIR": "1",
            "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime,time_macros,system_headers",
            "SCCACHE_DIR": cache,
            "SCCACHE_BASEDIRS": str(self.folder),
            "SCCACHE_SERVER_PORT": str(free_port()),
        }
        self.cmake, self.ninja = tools.program("cmake"), tools.program("ninja")
        self.launcher = tools.program(contender) if contender in PEERS[1:] else tools.cubinet
        self.pybind11 = tools.ask("tool", "pybind11") if workload.uses_pybind11 else ""

    def __enter__(self) -> Self:
        self.server("--start-server")
        return self

    def __exit__(self, *_: object) -> None:
        self.server("--stop-server")

    def server(self, option: str) -> None:
        if self.contender == "sccache":
            environment = {**os.environ, **self.environment}
            subprocess.run(
                [self.launcher, option],
                check=False,
                env=environment,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    def configure(self, archs: list[int]) -> Command:
        include = f"-I{self.folder / self.workload.include}" if self.workload.include else ""
        # `__FILE__` is relative by manifest, and for ccache through CCACHE_BASEDIR. This makes it so for the others.
        relative = f"-Xcompiler=-fmacro-prefix-map={self.folder}/=" if self.contender != "ccache" else ""
        variables = {
            "CMAKE_MAKE_PROGRAM": self.ninja,
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_CUDA_COMPILER": self.tools.toolkit / "bin/nvcc",
            "CMAKE_CUDA_ARCHITECTURES": ";".join([*(f"{arch}-real" for arch in archs), f"{max(archs)}-virtual"]),
            "CMAKE_CUDA_FLAGS": f"--threads={CORES} {include} {relative}",
            "CMAKE_PREFIX_PATH": self.pybind11,
            "Python_EXECUTABLE": sys.executable,
        }
        if self.contender != PLAIN:
            variables |= {f"CMAKE_{language}_COMPILER_LAUNCHER": self.launcher for language in ("CXX", "CUDA")}
        return [self.cmake, "-S.", "-Bbuild", "-GNinja", *(f"-D{name}={value}" for name, value in variables.items())]

    def build(self, archs: list[int], profile: str = "release") -> Cost:
        """CMake's configure step is not timed, which favours the contenders that need it."""
        if self.contender == MANIFEST:
            listed = ["--arch", ",".join([*map(str, archs), f"{max(archs)}+ptx"])] if archs else []
            command: Command = [self.tools.cubinet, "build", "--cuda", self.tools.cuda, "--profile", profile, *listed]
            return measure([command], self.folder, self.environment)
        if archs != self.configured_archs:
            run(self.configure(archs), self.folder, self.environment)
            self.configured_archs = archs
        return measure([[self.ninja, "-C", "build"]], self.folder, self.environment)
