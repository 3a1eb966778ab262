"""Writes the type stubs of one extension.

The arguments are its binding, its name, the folder that holds its package, the folder to write to, and the folders of
the generators.
"""

import importlib
import sys
import types
from pathlib import Path


def main(binding: str, name: str, site: str, out: str, *tools: str) -> None:
    sys.path[:0] = [site, *tools]
    # The packages around it stand empty, as their own code may import what is not installed here.
    parents = name.split(".")[:-1]
    for count in range(1, len(parents) + 1):
        package = types.ModuleType(".".join(parents[:count]))
        package.__path__ = [str(Path(site, *parents[:count]))]
        sys.modules[package.__name__] = package
    if binding == "nanobind":
        folder = Path(out, *parents)
        folder.mkdir(parents=True, exist_ok=True)
        importlib.import_module("nanobind.stubgen").main(["-q", "-r", "-m", name, "-O", str(folder)])
    else:
        sys.argv = ["pybind11-stubgen", name, "-o", out]
        importlib.import_module("pybind11_stubgen").main()


main(*sys.argv[1:])
