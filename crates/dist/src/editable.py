"""Imports a project's Python files from its folder, and its extensions from where Cubinet builds them.

The first import in a process has them built again if a file that the last build read has changed.
"""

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


def read_triples(path: str) -> list[tuple[str, str, str]]:
    try:
        with open(path, "rb") as file:
            words = os.fsdecode(file.read()).split("\0")
    except OSError:
        return []
    return [(words[index], words[index + 1], words[index + 2]) for index in range(0, len(words) - 2, 3)]


def describe(path: str, rules: str) -> str:
    """A file's stamp, or the names in a folder: `rules` has the endings that count, and after `!` the names that do not."""
    try:
        if not rules:
            found = os.stat(path)
            return f"{found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
        listed = tuple(rules.split("/"))
        names = (entry.name for entry in os.scandir(path) if entry.name.endswith(listed) or entry.is_dir())
        return "/".join(sorted(name for name in names if name[0] != "." and f"!{name}" not in listed))
    except OSError:
        return ""


def is_other_copy(found: ModuleSpec | None, own_folders: Sequence[str | None]) -> bool:
    """Whether another copy of the project comes first on the path, as under `cubinet test`."""
    if found is None or found.origin is None:
        return False
    folder = os.path.join(os.path.realpath(os.path.dirname(found.origin)), "")
    return not any(folder.startswith(os.path.join(os.path.realpath(own), "")) for own in own_folders if own)


def build_again(root: str, built: str, cause: str) -> None:
    import shutil
    import subprocess

    if not os.path.isdir(root):
        raise ImportError(f"{root} is gone; install the project again from where it is now")
    programs = [os.path.join(built, "cubinet"), os.path.join(os.path.dirname(sys.executable), "cubinet")]
    program = next(filter(os.path.isfile, programs), None) or shutil.which("cubinet")
    if program is None:
        raise ImportError(f"{cause}, and there is no `cubinet` to build {root} again; install it")
    # An outer `cubinet exec` must not change the install's architectures.
    variables = {name: value for name, value in os.environ.items() if name != "CUBINET_HOSTED"}
    command = [program, "-C", root, "build", f"--only-editable={os.path.basename(built)}"]
    print(f"cubinet: building {root}, as {cause}", file=sys.stderr, flush=True)
    variables["VIRTUAL_ENV"] = sys.prefix
    messages = ""
    with subprocess.Popen(command, env=variables, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as build:
        for line in (line.decode(errors="replace") for line in build.stderr or []):
            messages += line
            # A download takes long, and is not expected here.
            if line.lstrip().startswith("Installing "):
                print(f"cubinet: {line.strip()}", file=sys.stderr, flush=True)
    if build.returncode != 0:
        raise ImportError(f"the build of {root} has failed:\n{messages}")


class BuiltModules:
    def __init__(self, sources: str | None, root: str, built: str, expected: list[str]) -> None:
        self.sources = sources
        self.root = root
        self.built = built
        self.expected = expected
        self.is_checked = False

    def files(self) -> dict[str, tuple[str, str]]:
        """Each build writes this list, so a module that the project has gained needs no new install."""
        return {name: (file, shown) for name, file, shown in read_triples(os.path.join(self.built, "modules"))}

    def bring_up_to_date(self) -> bool:
        """Returns whether it has looked."""
        # A step of a build may import the project, and would wait for that very build.
        if self.is_checked or os.environ.get("CUBINET_REBUILD") == "0" or "CUBINET_INSIDE" in os.environ:
            return False
        inputs = read_triples(os.path.join(self.built, "inputs"))
        changed = next((path for path, rules, seen in inputs if describe(path, rules) != seen), None)
        if changed or not inputs:
            build_again(self.root, self.built, f"{changed} has changed" if changed else "it may be out of date")
        self.is_checked = True
        return True

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        parts = name.split(".")
        if not any(module.split(".")[0] == parts[0] for module in self.expected):
            return None
        first = PathFinder.find_spec(parts[0])
        if not is_other_copy(first, [self.built, self.sources]):
            self.bring_up_to_date()
        files = self.files()
        is_above = any(module.startswith(f"{name}.") for module in files)
        if name not in files and name not in self.expected and not is_above:
            return None
        found = PathFinder.find_spec(name, path)
        own = [os.path.join(top, *parts) for top in (os.path.join(self.built, "tree"), self.sources) if top]
        if is_other_copy(found, [os.path.dirname(folder) for folder in own]):
            return None
        if name not in files:
            if name in self.expected and not found and not files:
                raise ModuleNotFoundError(f"{name} is not built; run `cubinet build` in its project", name=name)
            # A package that holds only built modules has no folder among the sources.
            return ModuleSpec(name, None, is_package=True) if is_above and not found else None
        if self.bring_up_to_date():
            return self.find_spec(name, path)
        file, shown = files[name]
        if os.path.isdir(file):
            # A package without `__init__.py`.
            return PathFinder.find_spec(name, [os.path.dirname(folder) for folder in own])
        if not os.path.exists(file):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        folders = own if os.path.basename(file).startswith("__init__.") else None
        loader = None if shown == file else LiveLoader(name, shown, file)
        return spec_from_file_location(name, shown, loader=loader, submodule_search_locations=folders)


def install(sources: str | None, root: str, built: str, expected: list[str]) -> None:
    if sources and sources not in sys.path:
        sys.path.append(sources)
    sys.meta_path.insert(0, BuiltModules(sources, root, built, expected))
