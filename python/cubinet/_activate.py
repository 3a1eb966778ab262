"""Does for this process what `cubinet exec` does for a command."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence

from ._program import Architectures, BuildError, choice_flags, own_folder, run

# The values from before the last activation; `None` for a variable that was not set.
_replaced: dict[str, str | None] = {}

# Each looks for the toolkit once, and keeps the answer.
CACHED_SEARCHES = {
    "flashinfer.jit.cpp_ext": ("get_cuda_path", "get_cuda_version"),
    "tvm_ffi.cpp.extension": ("_find_cuda_home",),
}


def activate(
    *,
    arch: Architectures | None = None,
    cuda: str | None = None,
    libraries: Sequence[str] = (),
    verbose: bool = False,
) -> None:
    """Sends the compiles of this process and its children through Cubinet, and installs a toolkit if there is none.

    `arch`, `cuda` and `libraries` are the flags `--arch`, `--cuda` and `--with` of `cubinet exec`. A later call replaces
    an earlier one's choices.
    """
    before = {name: value for name, value in {**os.environ, **_replaced}.items() if value is not None}
    flags = choice_flags(arch, cuda) + [f"--with={name}" for name in as_list(libraries)]
    command = ["--json", "exec", f"--activate={own_folder()}", *flags, "--", sys.executable]
    code, result, messages = run(command, before, verbose)
    if code != 0:
        raise BuildError(messages.strip())
    variables: dict[str, str] = json.loads(result)["environment"]
    for name in _replaced.keys() - before.keys():
        os.environ.pop(name, None)
    os.environ.update({**{name: before[name] for name in _replaced.keys() & before.keys()}, **variables})
    _replaced.clear()
    _replaced.update({name: before.get(name) for name in variables})
    _tell_imported_libraries()


def as_list(texts: Sequence[str]) -> list[str]:
    """A lone string is a sequence too, of its letters."""
    if isinstance(texts, str):
        return [texts]
    if not isinstance(texts, Sequence) or not all(isinstance(text, str) for text in texts):
        raise TypeError(f"a list of strings is wanted in place of {texts!r}")
    return list(texts)


def _tell_imported_libraries() -> None:
    for module, functions in CACHED_SEARCHES.items():
        for function in functions:
            cached = getattr(sys.modules.get(module), function, None)
            if cached is not None and hasattr(cached, "cache_clear"):
                cached.cache_clear()
    for module, attribute, variable in (
        ("torch.utils.cpp_extension", "CUDA_HOME", "CUDA_HOME"),
        ("cupy._environment", "_nvcc_path", "NVCC"),
    ):
        if module in sys.modules and variable in os.environ:
            setattr(sys.modules[module], attribute, os.environ[variable])
