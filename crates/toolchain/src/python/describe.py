"""Prints, as JSON, what building an extension for this Python takes.

With the argument `torch` it describes torch instead, which takes an import.
Other tools build with Pythons as old as 3.6, so it runs on those too.
"""

import importlib.util
import json
import re
import sys
import sysconfig
from pathlib import Path


def module(name: str) -> "dict[str, str] | None":
    spec = importlib.util.find_spec(name)
    if spec is None or not spec.submodule_search_locations:
        return None
    try:
        version = importlib.import_module("importlib.metadata").version(name)
    except ImportError:
        version = ""
    return {"folder": next(iter(spec.submodule_search_locations)), "version": version}


def python() -> "dict[str, object]":
    setting = sysconfig.get_config_var
    modules = {name: module(name) for name in ("pybind11", "nanobind", "Cython", "torch", "nvidia", "tvm_ffi")}
    # conda's Python names its static library, and ships the shared one.
    libraries = (f"libpython{setting('LDVERSION')}.so", setting("LDLIBRARY"))
    return {
        "version": ".".join(map(str, sys.version_info[:3])),
        "include": sorted({sysconfig.get_path("include"), sysconfig.get_path("platinclude")}),
        "suffix": setting("EXT_SUFFIX"),
        "libraries": [f"{setting(folder)}/{name}" for name in libraries for folder in ("LIBDIR", "LIBPL")],
        "system_libraries": f"{setting('LIBS') or ''} {setting('SYSLIBS') or ''}".split(),
        "modules": {name: found for name, found in modules.items() if found},
        "search_path": sys.path,
    }


def torch() -> "dict[str, object]":
    found = importlib.import_module("torch")
    builder = (Path(found.__path__[0]) / "utils" / "cpp_extension.py").read_text(encoding="utf-8")
    # Older releases tell their pybind11 apart by these names, and cannot share types without them.
    tags = {name: getattr(found._C, f"_PYBIND11_{name}", None) for name in ("COMPILER_TYPE", "STDLIB", "BUILD_ABI")}
    defines = [f'PYBIND11_{name}="{tag}"' for name, tag in tags.items() if tag is not None]
    return {
        "cuda": [int(part) for part in re.findall(r"\d+", found.version.cuda or "")] or None,
        "std": max(map(int, re.findall(r"-std=c\+\+(\d\d)", builder)), default=17),
        "defines": [f"_GLIBCXX_USE_CXX11_ABI={int(found.compiled_with_cxx11_abi())}", *defines],
    }


print(json.dumps(torch() if sys.argv[1:] == ["torch"] else python()))
