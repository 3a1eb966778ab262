"""Builds a module from files or a string, and imports it."""

from __future__ import annotations

import hashlib
import importlib.util
import itertools
import json
import os
import re
import shutil
import sys
import threading
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Literal

from ._activate import as_list
from ._calls import import_library
from ._places import Places
from ._program import Architectures, BuildError, choice_flags, own_folder, run

HEADER = Path(__file__).with_name("include") / "cubinet.cuh"
PROGRESS = re.compile(r"(?m)^(?=.{12} ) +[A-Z][a-z]+( [a-z]+)? .*\n")

# By process, as a forked one must not wait for a thread of its parent, or build in its folder.
_locks: dict[int, threading.Lock] = {}
_folders: dict[int, Path] = {}
_numbers = itertools.count()


def load(
    source: str | None = None,
    *,
    files: Sequence[str | os.PathLike[str]] = (),
    functions: Sequence[str] = (),
    name: str = "kernels",
    binding: Literal["torch", "pybind11", "nanobind", "c"] | None = None,
    include: Sequence[str | os.PathLike[str]] = (),
    defines: Sequence[str] | Mapping[str, int | float | str] = (),
    cuda_flags: Sequence[str] = (),
    host_flags: Sequence[str] = (),
    link_flags: Sequence[str] = (),
    uses: Sequence[str] = (),
    std: int | None = None,
    arch: Architectures | None = None,
    cuda: str | None = None,
    verbose: bool = False,
) -> ModuleType:
    """Compiles the CUDA C++ in `source` and `files`, and returns a module with the functions that it exports.

    The code sees `cubinet::Tensor` with no include. It exports a function by `CUBINET_EXPORT(name);`, or `functions`
    names those of `source`, or else of the first file. With `binding`, the code defines a module `name` itself, with
    that library. The other arguments are the manifest's keys of the same names.

    Raises `BuildError` with the compiler's messages.
    """
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError(f"`name` must be an identifier, and {name!r} is none")
    if binding is not None and functions:
        raise ValueError("with `binding`, the code exports its functions itself; leave `functions` out")
    sources = _paths(files)
    text, sources = _generated_source(source, sources, as_list(functions))
    file_name = f"source_{hashlib.sha256(text.encode()).hexdigest()[:16]}.cu"
    places = Places(file_name, source or "", sys._getframe(1))
    keys: dict[str, object] = {
        "sources": ([file_name] if text else []) + sources,
        "include": _paths(include) + _folder_of_includes(text, sys._getframe(1).f_code.co_filename),
        "defines": _defines(defines),
        "cuda-flags": _flags(cuda_flags),
        "host-flags": _flags(host_flags),
        "link-flags": _flags(link_flags),
        "uses": as_list(uses),
    }
    keys.update({} if std is None else {"std": std})
    with _locks.setdefault(os.getpid(), threading.Lock()):
        # Sources in one folder share their checkpoints.
        if os.getpid() not in _folders or not _folders[os.getpid()].is_dir():
            _folders[os.getpid()] = own_folder()
        folder = _folders[os.getpid()]
        (folder / "cubinet.toml").write_text(_manifest(name, binding, keys), encoding="utf-8")
        # It would hold this build to the toolkit of an earlier one.
        (folder / "cubinet.lock").unlink(missing_ok=True)
        (folder / file_name).write_text(text, encoding="utf-8")
        built = _build(folder, choice_flags(arch, cuda), places, verbose)
        # The loader knows a library by its path, and would give the one from before an edit.
        library = Path(shutil.copy(built, built.with_name(f"loaded-{next(_numbers)}-{built.name}")))
    if binding is None:
        return import_library(name, library, places)
    return _import_extension(name, library, binding)


def _paths(paths: Sequence[str | os.PathLike[str]]) -> list[str]:
    """A `..` after a link leads where the compiler would go."""
    listed = [Path(path).absolute() for path in ([paths] if isinstance(paths, (str, os.PathLike)) else paths)]
    return [str(path.resolve() if path.is_dir() else path.parent.resolve() / path.name) for path in listed]


def _defines(defines: Sequence[str] | Mapping[str, int | float | str]) -> list[str]:
    if not isinstance(defines, Mapping):
        return as_list(defines)
    return [f"{name}={int(value) if isinstance(value, bool) else value}" for name, value in defines.items()]


def _folder_of_includes(source: str, script: str) -> list[str]:
    """A string finds the headers beside its script. The folder is named only then, as it ties the result to that place."""
    folder = Path(script).absolute().parent if os.path.isfile(script) else Path.cwd()
    names = re.findall(r'(?m)^\s*#\s*include\s*"([^"/][^"]*)"', source)
    return [str(folder.resolve())] if any(os.path.isfile(folder / name) for name in names) else []


def _flags(flags: Sequence[str]) -> list[str]:
    """The build runs in another folder."""
    return [flag[:2] + _paths([flag[2:]])[0] if re.match("-[IL][^/]", flag) else flag for flag in as_list(flags)]


def _generated_source(source: str | None, files: list[str], functions: list[str]) -> tuple[str, list[str]]:
    """The text of the one source that is written here, and the files that are compiled beside it."""
    if source is None and not files:
        raise ValueError("there is nothing to compile; give `source` or `files`")
    if source is not None and not isinstance(source, str) or re.fullmatch(r"[^\s;]+\.(cu|cpp|cc|cxx)", source or ""):
        raise ValueError(f"`source` takes code; for a file, write `files=[{str(source)!r}]`")
    for function in functions:
        if not re.fullmatch(r"[A-Za-z_]\w*", function, re.ASCII):
            raise ValueError(f"{function!r} is no plain name; export it in the code, with CUBINET_EXPORT_AS(name, …)")
    exports = "".join(f"\nCUBINET_EXPORT({function});" for function in functions)
    if source is not None or not functions:
        return ("" if source is None else f"{source.removeprefix(chr(0xFEFF))}{exports}\n"), files
    if re.search(r'["\n]', files[0]):
        raise ValueError(f"C++ cannot include {files[0]!r}; export its functions with CUBINET_EXPORT")
    return f'#include "{files[0]}"{exports}\n', files[1:]


def _manifest(name: str, binding: str | None, keys: dict[str, object]) -> str:
    lines = ["[project]", 'name = "loaded"']
    if binding is not None:
        lines += ["[toolchain]", f"python = {_value(sys.executable)}", f"[extension.{name}]"]
        keys = {**keys, "binding": binding}
    else:
        lines += [f"[lib.{name}]"]
        own = {
            "cuda-flags": ["-include", str(HEADER)],
            "cxx-flags": ["-include", str(HEADER)],
            # Two versions of one module must share no symbol.
            "host-flags": ["-fvisibility=hidden"],
            "uses": ["cuda.cudart"],
        }
        for key, values in own.items():
            given = keys.get(key, [])
            keys = {**keys, key: values + given if isinstance(given, list) else values}
        keys["kind"] = ["shared"]
    if any(os.path.exists(device) for device in ("/dev/nvidiactl", "/dev/dxg", "/dev/nvhost-gpu")):
        keys["arch"] = ["native"]
    return "\n".join(lines + [f"{key} = {_value(value)}" for key, value in keys.items() if value != []]) + "\n"


def _value(value: object) -> str:
    """JSON's strings, numbers and lists are TOML too."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _build(folder: Path, flags: list[str], places: Places, verbose: bool) -> Path:
    variables = {"CUBINET_USED_IN": os.getcwd(), **os.environ, "NO_COLOR": "1"}
    code, result, messages = run(["-C", str(folder), "--json", "build", *flags], variables, verbose)
    messages = places.translate(PROGRESS.sub("", messages)).strip()
    if code != 0:
        raise BuildError(messages)
    if messages and not verbose:
        warnings.warn(messages, RuntimeWarning, stacklevel=3)
    outputs = [Path(folder, output) for output in json.loads(result)["outputs"]]
    return next(output for output in outputs if ".so" in output.suffixes)


def _import_extension(name: str, library: Path, binding: str) -> ModuleType:
    if binding == "torch":
        importlib.import_module("torch")
    # pybind11 keeps its modules by their whole names, and would give an earlier one.
    spec = importlib.util.spec_from_file_location(f"{library.stem.split('.')[0]}.{name}", library)
    if spec is None or spec.loader is None:
        raise ImportError(f"this Python cannot import {library}")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
