"""Finds and runs the `cubinet` program."""

from __future__ import annotations

import atexit
import functools
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Union

from ._backend import _program

Architectures = Union[int, str, Sequence[Union[int, str]]]  # noqa: UP007 (Python 3.9 evaluates this line)


class BuildError(RuntimeError):
    """A compile or a link has failed, or Cubinet has refused what it was asked for."""


@functools.cache
def _found_program() -> str:
    program = _program()
    if program is None:
        raise BuildError("there is no `cubinet` in this environment or on PATH; install it with pip")
    return program


def choice_flags(arch: Architectures | None, cuda: str | None) -> list[str]:
    listed = [] if arch is None else [arch] if isinstance(arch, (int, str)) else arch
    return [f"--arch={one}" for one in listed] + ([] if cuda is None else [f"--cuda={cuda}"])


def run(args: Sequence[str], variables: dict[str, str], verbose: bool) -> tuple[int, str, str]:
    """Returns the exit code, the result and the messages. With `verbose`, the messages are also shown as they come."""
    command = [_found_program(), *args]
    with tempfile.TemporaryFile() as result:
        with subprocess.Popen(
            command, env=variables, stdin=subprocess.DEVNULL, stdout=result, stderr=subprocess.PIPE
        ) as process:
            lines = []
            try:
                for line in process.stderr or []:
                    lines.append(line.decode(errors="replace"))
                    if verbose:
                        print(lines[-1], end="", file=sys.stderr, flush=True)
            except KeyboardInterrupt:
                # A notebook interrupts its kernel alone.
                process.terminate()
                raise
        result.seek(0)
        return process.returncode, os.fsdecode(result.read()), "".join(lines)


def own_folder() -> Path:
    """A temporary folder that lasts as long as this process."""
    folder, owner = tempfile.mkdtemp(prefix="cubinet-python-"), os.getpid()

    def remove() -> None:
        # A forked worker inherits this handler.
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)

    atexit.register(remove)
    return Path(folder).resolve()
