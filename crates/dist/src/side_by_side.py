"""Of the variants of a package that are installed together, lets Python import the one that this machine can run."""

from __future__ import annotations

import os
import sys

# This file runs at each start of Python, and `typing` is slow to import.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def driver_release() -> tuple[int, int] | None:
    """The newest CUDA that the driver runs. Asking does not start CUDA, so the process can still fork."""
    import ctypes

    number = ctypes.c_int()
    try:
        failed = ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(number))
    except (OSError, AttributeError):
        return None
    return None if failed or not number.value else (number.value // 1000, number.value % 1000 // 10)


def architectures() -> list[int]:
    """Of the machine's GPUs, such as 86."""
    import ctypes

    found = []
    count, major, minor, device = ctypes.c_uint(), ctypes.c_int(), ctypes.c_int(), ctypes.c_void_p()
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
        if nvml.nvmlInit_v2():
            return []
        nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
        for index in range(count.value):
            failed = nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(device))
            if not failed and not nvml.nvmlDeviceGetCudaComputeCapability(device, *map(ctypes.byref, (major, minor))):
                found.append(major.value * 10 + minor.value)
        nvml.nvmlShutdown()
    except (OSError, AttributeError):
        return []
    return found


class Variant:
    """Waits on `sys.meta_path` for the first import of the package. Each wheel brings its own copy of this class."""

    def __init__(self, project: str, names: list[str], cuda: list[int], machine_code: list[int], ptx: list[int]):
        self.cubinet_project = project
        self.folder = os.path.dirname(os.path.abspath(__file__))
        self.names = names
        self.cuda = tuple(cuda)
        self.machine_code = machine_code
        self.ptx = ptx

    def runs_on(self, gpu: int, driver: tuple[int, int]) -> bool:
        has_machine_code = any(code // 10 == gpu // 10 and code <= gpu for code in self.machine_code)
        return has_machine_code or self.cuda <= driver and any(code <= gpu for code in self.ptx)

    def rank(self, driver: tuple[int, int] | None, gpus: list[int]) -> tuple[int, ...]:
        """Lower is better: one that runs, then one without CUDA, then the oldest."""
        if not self.cuda:
            return (1,)
        if driver is None or self.cuda[0] > driver[0]:
            return (3, *self.cuda)
        lacking = sum(not self.runs_on(gpu, driver) for gpu in gpus) if self.machine_code or self.ptx else 0
        if gpus and lacking == len(gpus):
            return (2, *self.cuda)
        # A later minor release runs too, but only its machine code.
        is_later = self.cuda > driver
        return (0, lacking, -self.cuda[0], is_later, self.cuda[1] if is_later else -self.cuda[1])

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name not in self.names:
            return
        finders: list[Any] = list(sys.meta_path)
        variants = [finder for finder in finders if getattr(finder, "cubinet_project", None) == self.cubinet_project]
        for variant in variants:
            variant.names = []
        variants = [variant for variant in variants if variant.folder in sys.path]
        if len(variants) < 2:
            return
        driver = driver_release()
        gpus = architectures() if driver else []
        best = min(variants, key=lambda variant: variant.rank(driver, gpus))
        first = min(sys.path.index(variant.folder) for variant in variants)
        sys.path.insert(first, sys.path.pop(sys.path.index(best.folder)))
