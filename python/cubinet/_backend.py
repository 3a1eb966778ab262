"""Cubinet's build back end (PEP 517 and PEP 660). It hands each call to `cubinet package`.

A config setting is a flag of that command, as in `arch=90`, or `option.NAME=VALUE` for one of the project's options.
"""

from __future__ import annotations

import importlib.metadata
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    Settings = dict[str, str | list[str]] | None

VALUES = ("arch", "cuda", "profile", "jobs", "memory", "size-limit")
SWITCHES = ("locked", "offline", "verbose")
UV_COMMANDS = ("add", "build", "export", "lock", "pip", "remove", "run", "sync", "tool", "tree", "version")


def _program() -> str | None:
    """The one that came in a wheel with this Python's packages, or else the one on PATH."""
    wheels = importlib.metadata.distributions(name="cubinet")
    files = (str(file.locate()) for wheel in wheels for file in wheel.files or [] if file.name == "cubinet")
    # pip hides the environment's packages from a build, but runs it with that environment's Python.
    beside = os.path.join(os.path.dirname(sys.executable), "cubinet")
    return next(filter(os.path.isfile, [*files, beside]), None) or shutil.which("cubinet")


def _may_use_torch() -> bool:
    # At the top of a source package, this file may lead to a member of a workspace.
    own = Path("pyproject.toml")
    named = re.search(rb"(?m)^pyproject = [\"'](.*)[\"']$", own.read_bytes()) if own.is_file() else None
    paths = (folder / "cubinet.toml" for folder in Path.cwd().joinpath(os.fsdecode(named[1]) if named else own).parents)
    manifests = [path.read_bytes() for path in paths if path.is_file()]
    read = manifests[:1] + [text for text in manifests[1:] if re.search(rb"(?m)^\W*workspace", text)]
    return any(re.search(rb"(?m)^[^#\n]*[\"']torch(-stable)?[\"']", text) for text in read)


class _Uv:
    """The uv command that has started this build. uv does not tell a back end where the result will go."""

    def __init__(self, words: list[str], folder: Path) -> None:
        self.words = words
        self.command = next((word for word in words if word in UV_COMMANDS), "")
        self.folder = folder / (self.value("--project") or "")

    @staticmethod
    def find() -> _Uv | None:
        process = Path("/proc", str(os.getppid()))
        try:
            words = os.fsdecode((process / "cmdline").read_bytes()).split("\0")
            return _Uv(words[1:], (process / "cwd").resolve()) if Path(words[0]).name == "uv" else None
        except OSError:
            return None

    def value(self, *flags: str) -> str | None:
        for index, word in enumerate(self.words[:-1]):
            flag, has_value, value = word.partition("=")
            if flag in flags:
                return value if has_value else self.words[index + 1]
        return None

    def nearest(self, name: str) -> Path | None:
        return next((top / name for top in (self.folder, *self.folder.parents) if (top / name).exists()), None)

    def lock_file(self) -> Path | None:
        return None if self.command in ("pip", "tool") else self.nearest("uv.lock")

    def python(self) -> str | None:
        """Of the environment that it installs to."""
        if not Path(sys.prefix).parent.name.startswith("builds-v"):
            return sys.executable  # The build is not isolated.
        # uv has replaced VIRTUAL_ENV, but the active environment is still on PATH.
        prefixes = (Path(folder).parent for folder in os.get_exec_path())
        active = [prefix for prefix in prefixes if (prefix / "pyvenv.cfg").is_file() and prefix != Path(sys.prefix)]
        conda = [Path(os.environ["CONDA_PREFIX"])] if os.environ.get("CONDA_PREFIX") else []
        named = self.value("--python", "-p") or os.environ.get("UV_PYTHON") or ""
        if self.command == "tool":
            return None
        if self.command not in ("pip", "build") and "--active" not in self.words:
            choices = [self.nearest(os.environ.get("UV_PROJECT_ENVIRONMENT") or ".venv")]
        elif named and (self.folder / named).exists():
            choices = [self.folder / named]
        elif "--system" in self.words or os.environ.get("UV_SYSTEM_PYTHON"):
            choices = [Path(sys.executable).resolve()]
        else:
            choices = [
                *active,
                *(prefix for prefix in conda if not (prefix / "condabin").is_dir()),
                self.nearest(".venv"),
            ]
        programs = (choice / "bin/python" if choice.is_dir() else choice for choice in choices if choice)
        return next((str(program) for program in programs if program.is_file()), None)


def _users_variables() -> dict[str, str]:
    """pip hides the environment's packages from a build with these two."""
    return {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONNOUSERSITE")}


def _torch_version(python: str) -> str | None:
    """Of the torch that `python` has, if that is the kind of Python that this build is for."""
    code = "import importlib.metadata as m, sysconfig; print(sysconfig.get_config_var('SOABI'), m.version('torch'))"
    said = subprocess.run([python, "-c", code], env=_users_variables(), capture_output=True, text=True, check=False)
    kind, _, version = said.stdout.strip().rpartition("\n")[2].partition(" ")
    return version if kind == sysconfig.get_config_var("SOABI") else None


def _torch() -> tuple[str | None, list[str]]:
    """An extension must be built against the torch that will load it: a Python that has it, or else what to fetch."""
    if not _may_use_torch():
        return None, []
    uv = _Uv.find()
    python, lock_file = (uv.python(), uv.lock_file()) if uv else (sys.executable, None)
    installed = _torch_version(python) if python else None
    if _program() is None:
        return (python, []) if installed else (None, ["torch"])
    flags = [f"--torch-for={platform.python_version()}"]
    flags += [f"--installed-torch={installed}"] if installed else []
    flags += [f"--uv-lock={lock_file}"] if lock_file else []
    answer = _run(flags)
    return python if answer["is_installed"] else None, answer["requires"]


def _flags(settings: Settings) -> list[str]:
    flags = []
    for key, given in (settings or {}).items():
        for value in given if isinstance(given, list) else [given]:
            if key.startswith("option."):
                flags.append(f"-D{key[len('option.') :]}={value or 'true'}")
            elif key in VALUES:
                flags.append(f"--{key}={value}")
            elif key in SWITCHES and value in ("", "true", "false"):
                flags += [f"--{key}"] if value != "false" else []
            else:
                known = [*VALUES, *(f"{name}=true" for name in SWITCHES), "option.NAME"]
                raise SystemExit(f"error: there is no config setting `{key}={value}`; use {', '.join(known)}")
    return flags


def _run(flags: list[str], variables: dict[str, str] | None = None) -> dict[str, Any]:
    program = _program()
    if program is None:
        raise SystemExit("error: there is no `cubinet` in this environment or on PATH; install it")
    command = [program, "package", "--json", "--for-installer", *flags]
    done = subprocess.run(command, stdout=subprocess.PIPE, env=variables, check=False)
    if done.returncode != 0:
        raise SystemExit(done.returncode)
    return dict(json.loads(done.stdout))


def _make(folder: str, settings: Settings, *flags: str) -> dict[str, Any]:
    with_torch, uv = _torch()[0], _Uv.find()
    own = [f"--python={with_torch or sys.executable}", f"--out={folder}"]
    own += ["--uv-installs"] if uv and uv.command != "build" else []
    return _run([*own, *flags, *_flags(settings)], _users_variables() if with_torch else None)


def _package(folder: str, settings: Settings, *flags: str) -> str:
    return Path(_make(folder, settings, *flags)["packages"][0]["path"]).name


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    return get_requires_for_build_sdist() + _torch()[1]


def get_requires_for_build_sdist(config_settings: Settings = None) -> list[str]:
    return [] if _program() else ["cubinet"]


get_requires_for_build_editable = get_requires_for_build_wheel


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Settings = None) -> str:
    return Path(_make(metadata_directory, config_settings, "--format=wheel", "--metadata")["path"]).name


def prepare_metadata_for_build_editable(metadata_directory: str, config_settings: Settings = None) -> str:
    return Path(_make(metadata_directory, config_settings, "--format=wheel", "--metadata", "--editable")["path"]).name


def build_wheel(
    wheel_directory: str,
    config_settings: Settings = None,
    metadata_directory: str | None = None,
) -> str:
    return _package(wheel_directory, config_settings, "--format=wheel")


def build_editable(
    wheel_directory: str,
    config_settings: Settings = None,
    metadata_directory: str | None = None,
) -> str:
    return _package(wheel_directory, config_settings, "--format=wheel", "--editable")


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    return _package(sdist_directory, config_settings, "--format=sdist")
