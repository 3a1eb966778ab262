"""Imports each argument, which is a module or `module:attribute`. The first is the folder that they must come from."""

import importlib
import os
import sys


def has_lock() -> bool:
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


def main(prefix: str, *names: str) -> None:
    had_lock = has_lock()
    for name in names:
        module_name, _, attributes = name.partition(":")
        try:
            found = importlib.import_module(module_name)
        except ImportError as error:
            # It has loaded, and is meant to be opened in another way, as torch's operators are.
            if "does not define module export function" in str(error):
                continue
            raise
        file = getattr(found, "__file__", None)
        # An installer may link each file from its cache, so only the folder is resolved.
        if file and not (os.path.realpath(os.path.dirname(file)) + os.sep).startswith(
            os.path.realpath(prefix) + os.sep
        ):
            sys.exit(f"{module_name} comes from {file}, which the package did not install")
        for attribute in filter(None, attributes.split(".")):
            found = getattr(found, attribute)
    if has_lock() and not had_lock:
        print("the global lock is on again")


main(*sys.argv[1:])
