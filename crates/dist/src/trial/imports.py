"""Imports what a package has installed.

The arguments are the folder that all must come from, the extensions joined by commas, and then other modules and
entry points, as in `module:attribute`.
"""

import importlib
import os
import sys


def has_lock() -> bool:
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


def main(prefix: str, extensions: str, *names: str) -> None:
    had_lock = has_lock()
    for name in [*names, *filter(None, extensions.split(","))]:
        module_name, _, attributes = name.partition(":")
        package, _, last_part = module_name.rpartition(".")
        if package:
            importlib.import_module(package)
        try:
            found = importlib.import_module(module_name)
        except ImportError as error:
            # An extension that has loaded, and that nothing imports, may be meant for `ctypes` or the like.
            if name not in names and f"PyInit_{last_part})" in str(error):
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
