"""Twelve wheels of a torch extension, cold: Cubinet beside `pip wheel` for each."""

import json
import os
import shutil
from pathlib import Path

from .contenders import Tools, cores
from .measure import Command, measure, run
from .report import table
from .workloads import FOLDER

TORCHES = ["2.11", "2.12"]
TOOLKITS = ["13.0", "13.2"]
PYTHONS = ["3.11", "3.12", "3.13"]


def copy_project(folder: Path) -> Path:
    """The kernels of `suite`, with each program's `main` as a function that an operator calls."""
    shutil.copytree(FOLDER / "ops", folder)
    shutil.copytree(FOLDER / "suite/include", folder / "include")
    for source in (FOLDER / "suite/src").glob("*.cu"):
        (folder / "src" / source.name).write_text(source.read_text().replace("int main()", f"int run_{source.stem}()"))
    with (folder / "cubinet.toml").open("a") as manifest:
        manifest.write(f"\n[wheel]\ntorch = {TORCHES}\ncuda = {TOOLKITS}\npython = {PYTHONS}\n")
    return folder


def gpu_code(tools: Tools, wheel: Path) -> list[tuple[str, str, int]]:
    report = json.loads(run([tools.cubinet, "inspect", "--json", wheel], wheel.parent, {}))
    return sorted((code["arch"], code["kind"], code["images"]) for code in report["code"])


def peer_environment(tools: Tools, top: Path, torch: str, version: str) -> Path:
    """Each torch has over a gigabyte, so it replaces the one before. NVIDIA's wheels stay in uv's cache."""
    uv, folder, cache = tools.program("uv"), top / "environment", {"UV_CACHE_DIR": str(top / "uv")}
    run([uv, "cache", "clean", "torch"], top, cache)
    run([uv, "venv", "--clear", "--python", tools.ask("tool", f"python={version}") / "bin/python", folder], top, cache)
    (top / "overrides.txt").write_text("triton; sys_platform == 'never'\n")
    packages = ["--override=overrides.txt", f"torch=={torch}.*", "numpy", "pip", "setuptools", "ninja"]
    run([uv, "pip", "install", "--python", folder, *packages], top, cache)
    # The first import compiles the modules that a build loads.
    run([folder / "bin/python", "-c", "import torch.utils.cpp_extension, pip._internal.commands.wheel"], top, {})
    return folder


def torch_wheels(tools: Tools, top: Path) -> str:
    package: Command = [tools.cubinet, "package", "--format=wheel"]
    # This installs the tools and writes the lock file, with a cache that the timed run does not see.
    warm, ours, other = (
        copy_project(top / "warm"),
        copy_project(top / "ours"),
        {"CUBINET_CACHE_DIR": str(top / "other")},
    )
    planned = json.loads(run([*package, "--dry-run", "--json"], warm, other))
    run([tools.cubinet, "lock"], warm, other)
    shutil.copy(warm / "cubinet.lock", ours)
    tools.program("patchelf")
    commands = [step["command"] for step in planned["steps"] if step["command"]]
    compiler = next(words[2] for words in commands if words[1] == "-ccbin")

    own = measure([package], ours, {"CUBINET_CACHE_DIR": str(top / "cache")})
    run([tools.cubinet, "cache", "stop"], ours, {"CUBINET_CACHE_DIR": str(top / "cache")})
    wall = cpu = 0.0
    for torch in TORCHES:
        for version in PYTHONS:
            environment = peer_environment(tools, top, torch, version)
            for cuda in TOOLKITS:
                source = copy_project(top / f"{torch}-{cuda}-{version}")
                variables = {
                    "PATH": os.pathsep.join([str(environment / "bin"), os.environ["PATH"]]),
                    "CUDA_HOME": str(tools.ask("toolkit", "path", cuda)),
                    "TORCH_CUDA_ARCH_LIST": "8.0;9.0",
                    "MAX_JOBS": str(cores()),
                    "CC": compiler,
                    "CXX": compiler,
                }
                pip: Command = [
                    environment / "bin/pip",
                    "wheel",
                    "--no-deps",
                    "--no-build-isolation",
                    "-w",
                    "dist",
                    ".",
                ]
                cost = measure([pip], source, variables)
                wall, cpu = wall + cost.wall, cpu + cost.cpu
                label = f"cu{cuda.replace('.', '')}torch{torch}-cp{version.replace('.', '')}"
                [theirs], [made] = (source / "dist").glob("*.whl"), (ours / "dist").glob(f"*+{label}-*.whl")
                if gpu_code(tools, theirs) != gpu_code(tools, made):
                    raise SystemExit(f"{theirs.name} and {made.name} differ in their GPU code")
                check = "import sys, zipfile, torch; zipfile.ZipFile(sys.argv[1]).extractall(); import ops; torch.ops.ops.check"
                run([environment / "bin/python", "-c", check, made], source, {})
    rows = [
        ["Cubinet", f"{own.wall:.1f} s", f"{own.cpu:.1f} s", "", ""],
        ["`pip wheel` for each", f"{wall:.1f} s", f"{cpu:.1f} s", f"{wall / own.wall:.2f}×", f"{cpu / own.cpu:.2f}×"],
    ]
    return table(["Twelve wheels, cold", "Wall", "CPU", "Wall over Cubinet's", "CPU over Cubinet's"], rows)
