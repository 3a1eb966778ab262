"""Finds NVIDIA's libraries when their wheels are in another site folder than this one, where no run path leads."""

from __future__ import annotations

import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))

# The way from here to the site folder, and each library with its folders below one. Cubinet fills them in.
TO_SITE = "."
LIBRARIES: dict[str, list[str]] = {}
NEEDS_TORCH = False


def files() -> list[str]:
    """The libraries' files, each after those that it needs. Empty if the run paths lead to them all."""
    own = os.path.normpath(os.path.join(HERE, TO_SITE))
    sites = [own, *(os.path.abspath(site) for site in sys.path if isinstance(site, str))]
    chosen = [folder for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    found = {}
    for name, folders in LIBRARIES.items():
        if any(os.path.isfile(os.path.join(folder, name)) for folder in chosen):
            continue
        places = ((site, os.path.join(site, folder, name)) for site in sites for folder in folders)
        for site, file in places:
            if os.path.isfile(file):
                found[file] = site
                break
    return list(found) if any(site != own for site in found.values()) else []


def load() -> None:
    """Opens the libraries, after which the loader knows them by name."""
    wanted = files()
    if not wanted:
        return
    import ctypes

    if NEEDS_TORCH:
        # It must have the versions that it was installed with.
        __import__("torch")
    for file in wanted:
        for name, mode in [(os.path.basename(file), os.RTLD_NOLOAD), (file, os.RTLD_LOCAL)]:
            try:
                ctypes.CDLL(name, mode)
                break
            except OSError:
                # If it is needed after all, the import that needs it says why it cannot be loaded.
                continue


def prepare_for_programs() -> None:
    folders = list(dict.fromkeys(os.path.dirname(file) for file in files()))
    if folders:
        os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *folders]))


def import_extension(name: str, place: str) -> None:
    """Puts an extension in the place of the package that stands in for it."""
    from importlib.machinery import ExtensionFileLoader
    from importlib.util import module_from_spec, spec_from_loader

    load()
    loader = ExtensionFileLoader(name, os.path.join(HERE, place))
    spec = spec_from_loader(name, loader)
    if spec is None:
        raise ImportError(name=name)
    sys.modules[name] = module = module_from_spec(spec)
    loader.exec_module(module)
