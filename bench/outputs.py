"""Reduces a build's objects to what must be the same as plain nvcc's: machine code, PTX and host code."""

import hashlib
import re
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .measure import run

# nvcc puts a checksum of the source's path, or the time, in the names of file-local symbols.
MODULE_ID = re.compile(r"\d*_(INTERNAL|GLOBAL__N_)_[0-9a-f]{8}_\w*")


def sections(elf: bytes, prefixes: tuple[bytes, ...]) -> Iterator[bytes]:
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    entry_size, count, names_index = struct.unpack_from("<HHH", elf, 0x3A)
    headers = [struct.unpack_from("<IIQQQQ", elf, table + index * entry_size) for index in range(count)]
    names = headers[names_index][4]
    for name, _, _, _, offset, size in headers:
        if elf.startswith(prefixes, names + name):
            yield elf[offset : offset + size]


def digest(parts: Iterator[bytes]) -> str:
    return hashlib.sha256(b"".join(sorted(hashlib.sha256(part).digest() for part in parts))).hexdigest()


def code_of(path: Path, cuobjdump: Path) -> frozenset[tuple[str, str]]:
    code = {("host", digest(sections(path.read_bytes(), (b".text",))))}
    if path.name.endswith(".cu.o"):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            run([cuobjdump, "--extract-elf", "all", path], folder, {})
            for cubin in folder.iterdir():
                code.add((cubin.suffixes[-2], digest(sections(cubin.read_bytes(), (b".text", b".nv.constant")))))
            ptx = run([cuobjdump, "--dump-ptx", path], folder, {}).partition(".version")[2].partition("Fatbin ")[0]
            code.add(("ptx", digest(iter([MODULE_ID.sub("", ptx).strip().encode()]))))
    return frozenset(code)


def fingerprint(build: Path, cuobjdump: Path) -> set[tuple[str, frozenset[tuple[str, str]]]]:
    """Each source's name, with its code."""
    objects = (path for ending in ("cu", "cpp") for path in build.rglob(f"*.{ending}.o"))
    return {(path.name, code_of(path, cuobjdump)) for path in objects}
