"""Imports a project's Python files from its folder, and its extensions from where Cubinet builds them."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from types import CodeType


class LiveLoader(SourceFileLoader):
    """Runs a module's source as it is now, under a path beside the package's built files."""

    def __init__(self, name: str, shown: str, source: str) -> None:
        super().__init__(name, shown)
        self.live = SourceFileLoader(name, source)

    def get_code(self, fullname: str) -> CodeType | None:
        return self.live.get_code(fullname)

    def get_source(self, fullname: str) -> str | None:
        return self.live.get_source(fullname)


class BuiltModules:
    def __init__(self, sources: str | None, built: str, expected: list[str]) -> None:
        self.sources = sources
        self.built = built
        self.expected = expected

    def files(self) -> dict[str, tuple[str, str]]:
        """Each build writes this list, so a module that the project has gained needs no new install."""
        try:
            with open(os.path.join(self.built, "modules"), "rb") as file:
                words = os.fsdecode(file.read()).split("\0")
        except OSError:
            return {}
        return {words[index]: (words[index + 1], words[index + 2]) for index in range(0, len(words) - 2, 3)}

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        parts = name.split(".")
        if not any(module.split(".")[0] == parts[0] for module in self.expected):
            return None
        files = self.files()
        is_above = any(module.startswith(f"{name}.") for module in files)
        if name not in files and name not in self.expected and not is_above:
            return None
        found = PathFinder.find_spec(name, path)
        own = [os.path.join(top, *parts) for top in (os.path.join(self.built, "tree"), self.sources) if top]
        if found and found.origin and not found.origin.startswith(tuple(own)):
            # Another copy comes first on the path, as under `cubinet test`.
            return None
        if name not in files:
            if name in self.expected and not found and not files:
                raise ModuleNotFoundError(f"{name} is not built; run `cubinet build` in its project", name=name)
            # A package that holds only built modules has no folder among the sources.
            return ModuleSpec(name, None, is_package=True) if is_above and not found else None
        file, shown = files[name]
        if os.path.isdir(file):
            # A package without `__init__.py`.
            return PathFinder.find_spec(name, [os.path.dirname(folder) for folder in own])
        if not os.path.exists(file):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        folders = own if os.path.basename(file).startswith("__init__.") else None
        loader = None if shown == file else LiveLoader(name, shown, file)
        return spec_from_file_location(name, shown, loader=loader, submodule_search_locations=folders)


def install(sources: str | None, built: str, expected: list[str]) -> None:
    if sources and sources not in sys.path:
        sys.path.append(sources)
    sys.meta_path.insert(0, BuiltModules(sources, built, expected))
