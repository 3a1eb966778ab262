"""The projects that are built, and the edits that are made to them."""

import hashlib
import io
import re
import shutil
import tarfile
import urllib.parse
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).parent / "workloads"

SOURCE_PACKAGES = {
    "cuvec": ("6.0.1", "bd6c1e4f3704372e9e60fa9234e9c420620bef1376e774903ded004959ae0e29"),
    "numcu": ("2.1.0", "8718f15427e4d82da832ff946f97eb37140b680440b5fcd7a465d8ab853dc26c"),
}


@dataclass(frozen=True)
class Edit:
    """In `file`, puts `+ 1` where `pattern` has its `{}`. Each edit adds one more."""

    file: str
    pattern: str

    def apply(self, project: Path) -> None:
        path = project / self.file
        before, after = map(re.escape, self.pattern.split("{}"))
        text, count = re.subn(rf"{before}(?=( \+ 1)*{after})", r"\g<0> + 1", path.read_text(), count=1)
        if count != 1:
            raise ValueError(f"{path} does not hold `{self.pattern}`")
        path.write_text(text)


@dataclass(frozen=True)
class Workload:
    name: str
    write: Callable[[Path], None]
    """Fills a new folder with the project, which has a CMakeLists.txt and a cubinet.toml."""
    shared_header: str = ""
    host_edit: Edit | None = None
    kernel_edit: Edit | None = None
    uses_thrust: bool = False
    uses_pybind11: bool = False
    include: str = ""
    """A folder of headers that the project's CMake files expect to be told of."""


@cache
def source_package(name: str) -> bytes:
    version, checksum = SOURCE_PACKAGES[name]
    index = f"https://pypi.org/simple/{name}/"
    with urllib.request.urlopen(index) as page:
        link = next(
            link for link in re.findall(r'href="([^"]+)"', page.read().decode()) if f"-{version}.tar.gz" in link
        )
    with urllib.request.urlopen(urllib.parse.urljoin(index, link)) as download:
        archive: bytes = download.read()
    if hashlib.sha256(archive).hexdigest() != checksum:
        raise ValueError(f"{name} {version} from PyPI has another checksum")
    return archive


def unpack(name: str, inner: str, folder: Path) -> None:
    """Copies the folder `inner` of a source package to `folder`."""
    top = f"{name}-{SOURCE_PACKAGES[name][0]}/{inner}/"
    with tarfile.open(fileobj=io.BytesIO(source_package(name))) as archive:
        for member in archive:
            if member.name.startswith(top) and (content := archive.extractfile(member)):
                path = folder / member.name.removeprefix(top)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.read())


def from_pypi(name: str) -> Callable[[Path], None]:
    def write(folder: Path) -> None:
        unpack(name, name, folder)
        shutil.copy(FOLDER / f"{name}.toml", folder / "cubinet.toml")
        if name == "numcu":
            unpack("cuvec", "cuvec/include", folder / "cuvec")

    return write


def own(name: str) -> Callable[[Path], None]:
    def write(folder: Path) -> None:
        shutil.copytree(FOLDER / name, folder, ignore=shutil.ignore_patterns("build"))

    return write


def write_many(folder: Path, sources: int = 1000) -> None:
    """Small C++ files in libraries of a hundred. Each has a header of its own and includes three more."""
    libraries = [f"part{number}" for number in range(sources // 100)]
    (folder / "include").mkdir(parents=True)
    for number in range(sources):
        library = folder / libraries[number // 100]
        library.mkdir(exist_ok=True)
        (folder / f"include/unit{number}.h").write_text(f"#pragma once\n#include <cstdint>\nint32_t unit{number}();\n")
        includes = "".join(f'#include "unit{(number + step) % sources}.h"\n' for step in (0, 1, 7, 31))
        (library / f"unit{number}.cpp").write_text(f"{includes}int32_t unit{number}() {{ return {number}; }}\n")
    (folder / "main.cu").write_text('#include "unit0.h"\n__global__ void idle() {}\nint main() { return unit0(); }\n')
    (folder / "cubinet.toml").write_text(
        f'[project]\nname = "many"\n[build]\ninclude = ["include"]\n'
        f'[lib."{{part}}"]\nfor-each = {{ part = {libraries} }}\nsources = ["{{part}}/*.cpp"]\n'
        f'[bin.many]\nsources = ["main.cu"]\nuses = {libraries}\n'
    )
    targets = "".join(f"file(GLOB files {part}/*.cpp)\nadd_library({part} STATIC ${{files}})\n" for part in libraries)
    (folder / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.24)\nproject(many CXX CUDA)\ninclude_directories(include)\n{targets}"
        f"add_executable(many main.cu)\ntarget_link_libraries(many {' '.join(libraries)})\n"
    )


WORKLOADS = [
    Workload(
        "suite",
        own("suite"),
        "include/suite.cuh",
        Edit("src/gemm.cu", "a(size * size, 1{})"),
        Edit("src/gemm.cu", "+ T(1{});"),
    ),
    Workload(
        "thrust",
        own("thrust"),
        "include/statistics.h",
        Edit("src/quantile.cu", "values.size() < 1{})"),
        Edit("src/quantile.cu", "0.0f), 1.0f{})"),
        uses_thrust=True,
    ),
    Workload(
        "cuvec",
        from_pypi("cuvec"),
        "include/cuvec.cuh",
        Edit("src/example_cpython/example_mod.cu", "N.size() != 2{})"),
        Edit("src/example_cpython/example_mod.cu", "src[y * X + x] + 1{};"),
    ),
    Workload(
        "numcu",
        from_pypi("numcu"),
        "include/elemwise.h",
        Edit("src/elemwise.cu", "dim3 thrds(NUMCU_THREADS, 1{},"),
        Edit("src/elemwise.cu", "src_a[i] * src_b[i]{};"),
        uses_pybind11=True,
        include="cuvec",
    ),
    Workload("many", write_many),
]
