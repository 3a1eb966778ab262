"""Cubinet for Python: `activate` and `load` compile while a program runs, and the rest is the build back end."""

from __future__ import annotations

from ._activate import activate
from ._backend import (
    build_editable,
    build_sdist,
    build_wheel,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)
from ._load import load
from ._program import BuildError

__all__ = [
    "BuildError",
    "activate",
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "load",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]
