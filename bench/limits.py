"""How Cubinet grows with a project and with its cache, and how well it keeps to a memory budget."""

import hashlib
import shutil
import statistics
from pathlib import Path

from .contenders import Tools
from .measure import Command, measure, run
from .report import table
from .workloads import FOLDER, write_many

MEGABYTE = 1 << 20


def milliseconds(command: Command, folder: Path, environment: dict[str, str]) -> str:
    return f"{statistics.median(measure([command], folder, environment).wall for _ in range(11)) * 1000:.1f} ms"


def growth(tools: Tools, top: Path) -> str:
    rows = []
    for sources in (1_000, 10_000):
        folder, environment = top / f"sources{sources}", {"CUBINET_CACHE_DIR": str(top / f"cache{sources}")}
        write_many(folder, sources)
        build: Command = [tools.cubinet, "build", "--cuda", tools.cuda, "--arch", "90"]
        planning = milliseconds([*build, "--dry-run"], folder, environment)
        run(build, folder, environment)
        no_op = milliseconds(build, folder, environment)
        shutil.rmtree(folder / "build")
        rows.append([f"{sources:,}", planning, no_op, f"{measure([build], folder, environment).wall:.2f} s"])
    return table(["Sources", "Planning (`--dry-run`)", "No-op", "All from the cache"], rows)


def lookup(tools: Tools, top: Path) -> str:
    """The cache is filled up with entries of the usual size under names that no compile has."""
    rows, cache, project = [], top / "cache", top / "lookup"
    shutil.copytree(FOLDER / "suite", project)
    environment = {"CUBINET_CACHE_DIR": str(cache)}
    compile_: Command = [tools.cubinet, tools.toolkit / "bin/nvcc", "-arch=sm_90", "-Iinclude", "-c", "src/harness.cu"]
    run(compile_, project, environment)
    for entries in (1_000, 100_000):
        for number in range(entries):
            name = hashlib.sha256(str(number).encode()).hexdigest()
            path = next(cache.iterdir()) / ("records" if number % 2 else "blobs") / name[:2] / name
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(bytes(2000))
        rows.append([f"{entries:,}", milliseconds(compile_, project, environment)])
    return table(["Cache entries", "One hit through the launcher"], rows)


def budget(tools: Tools, top: Path) -> str:
    """Eight Thrust files under `make -j40` with `--threads 4`, on a machine taken to have 40 cores."""
    project = top / "budget"
    shutil.copytree(FOLDER / "thrust", project)
    nvcc = f"'{tools.toolkit}/bin/nvcc' --threads 4 -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90"
    goals = " ".join(f"copy{number}.o" for number in range(8))
    recipe = f"'{tools.cubinet}' {nvcc} -Iinclude -Dquantile=$* -c src/quantile.cu -o $@"
    (project / "Makefile").write_text(f".PHONY: all\nall: {goals}\n%.o:\n\t{recipe}\n")
    one = measure([["sh", "-c", f"{nvcc.replace(' --threads 4', '')} -Iinclude -c src/quantile.cu"]], project, {})
    allowed = 2 * one.memory
    environment = {"CUBINET_CACHE_DIR": str(top / "budget-cache"), "CUBINET_MEMORY": str(allowed), "CUBINET_JOBS": "40"}
    peak = measure([["make", "-j40"]], project, environment).memory
    row = [f"{allowed // MEGABYTE} MiB", f"{peak // MEGABYTE} MiB", f"{peak / allowed:.2f}"]
    return table(["Budget: two plain compiles", "Peak of all processes", "Ratio"], [row])


def launcher(tools: Tools, top: Path) -> str:
    """The launcher's own peak, as the kernel last reported it, while it compiles a Thrust file for four GPUs."""
    project = top / "launcher"
    shutil.copytree(FOLDER / "thrust", project)
    archs = [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in (75, 80, 89, 90)]
    watch = '"$@" & while grep VmHWM /proc/$!/status; do sleep 0.02; done 2>/dev/null; wait $!'
    command: Command = [
        "sh",
        "-c",
        watch,
        "sh",
        tools.cubinet,
        tools.toolkit / "bin/nvcc",
        *archs,
        "-Iinclude",
        "-c",
        "src/quantile.cu",
    ]
    kilobytes = int(run(command, project, {"CUBINET_CACHE_DIR": str(top / "launcher-cache")}).split()[-2])
    return f"The launcher's own peak memory: {kilobytes / 1024:.0f} MiB"


def install(tools: Tools, top: Path) -> str:
    """Both start from nothing, three times in turn. Then a build with nothing to do, with and without a lock file."""
    home, micromamba = top / "home", tools.program("micromamba")
    packages = [
        "cuda-nvcc-impl",
        "cuda-cudart-dev",
        "cuda-cudart-static",
        "cuda-cccl",
        "cuda-cuobjdump",
        "cuda-nvdisasm",
    ]
    create: Command = [
        micromamba,
        "create",
        "-qy",
        "-p",
        home / "env",
        "-c",
        "conda-forge",
        "cuda-version=12.9",
        *packages,
    ]
    commands: dict[str, Command] = {"micromamba": create, "Cubinet": [tools.cubinet, "toolkit", "install", "12.9"]}
    environment = {
        name: str(home) for name in ("CUBINET_HOME", "MAMBA_ROOT_PREFIX", "CONDA_PKGS_DIRS", "XDG_CACHE_HOME")
    }
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for name in [*commands] * 3:
        shutil.rmtree(home, ignore_errors=True)
        seconds[name].append(measure([commands[name]], top, environment).wall)
    rows = [
        [f"Installing CUDA 12.9 with {name}", f"{statistics.median(times):.1f} s"] for name, times in seconds.items()
    ]
    run([tools.cubinet, "new", "project"], top, {})
    shutil.copytree(home / "toolkits/12.9", top / "system", symlinks=True)
    for name, cuda in (("locked toolkit", "12.9"), ("system's toolkit", "system")):
        build: Command = [tools.cubinet, "-C", "project", "build", "--arch", "90", "--cuda", cuda]
        settings = {**environment, "CUDACXX": str(top / "system/bin/nvcc")}
        rows.append([f"No-op with the {name}", milliseconds(build, top, settings)])
    return table(["Task", "Time"], rows)


LIMITS = {"install": install, "growth": growth, "lookup": lookup, "budget": budget, "launcher": launcher}
