"""Programs that compile a kernel while they run. Each checks its result on the GPU, and returns the seconds until it had it.

`python3 jit_programs.py NAME NUMBER` runs one. Another number makes another kernel, except for FlashInfer.
"""

from __future__ import annotations

import importlib
import os
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

Add = Callable[[Any], object]

KERNEL = """
extern "C" __global__ void add_kernel(float* x, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) x[i] += NUMBER;
}
"""
TORCH_CALL = "void add(torch::Tensor x) { add_kernel<<<4, 256>>>(x.data_ptr<float>(), x.numel()); }\n"


def load_inline(kernel: str, number: int, **options: bool) -> Add:
    # Without the implicit headers, a source takes the lightest that have what it uses.
    is_bare = options.get("no_implicit_headers", False)
    declaration = ("#include <torch/extension.h>\n" if is_bare else "") + "void add(at::Tensor x);"
    source = ("#include <ATen/core/Tensor.h>\n" if is_bare else "") + kernel + TORCH_CALL.replace("torch::", "at::")
    builder = importlib.import_module("torch.utils.cpp_extension")
    add: Add = builder.load_inline(f"add{number}", declaration, source, functions=["add"], **options).add
    return add


def torch_load(kernel: str, number: int) -> Add:
    source = Path.home() / "add.cu"
    binding = 'PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("add", add); }\n'
    source.write_text(f"#include <torch/extension.h>\n{kernel}{TORCH_CALL}{binding}")
    add: Add = importlib.import_module("torch.utils.cpp_extension").load(f"add{number}", [str(source)]).add
    return add


def tvm_ffi(kernel: str, number: int) -> Add:
    call = "void add(tvm::ffi::TensorView x) { add_kernel<<<4, 256>>>((float*) x.data_ptr(), x.numel()); }"
    builder = importlib.import_module("tvm_ffi.cpp")
    module = builder.load_inline(f"add{number}", cuda_sources=kernel + call, functions=["add"])
    return lambda x: module.add(x)


def cupy(kernel: str, number: int) -> Add:
    function = importlib.import_module("cupy").RawKernel(kernel, "add_kernel", backend="nvcc")
    return lambda x: function((4,), (256,), (x.data_ptr(), x.numel()))


def cubin(kernel: str, number: int) -> Add:
    """Calls nvcc as DeepGEMM does."""
    own = Path.home() / ".gemm/tmp" / uuid.uuid4().hex
    own.mkdir(parents=True)
    (own / "kernel.cu").write_text(f"#include <cuda_bf16.h>\n#include <cuda/std/cstdint>\n{kernel}")
    command = ["nvcc", own / "kernel.cu", "-cubin", "-o", own / "kernel.cubin", "-std=c++20", "-arch=sm_90a"]
    subprocess.run(command, cwd=own.parent, check=True)  # type: ignore[arg-type]
    function = importlib.import_module("cupy").RawModule(path=str(own / "kernel.cubin")).get_function("add_kernel")
    return lambda x: function((4,), (256,), (x.data_ptr(), x.numel()))


def cubinet_load(kernel: str, number: int) -> Add:
    call = "void add(cubinet::Tensor<float> x) { add_kernel<<<4, 256, 0, cubinet::stream()>>>(x.data(), x.numel()); }"
    add: Add = importlib.import_module("cubinet").load(kernel + call, functions=["add"]).add
    return add


def time_add(build: Callable[[str, int], Add], modules: list[str], number: int) -> float:
    torch, *_ = map(importlib.import_module, ["torch", *modules])
    x = torch.arange(1000.0, device="cuda")
    expected = (x + number).cpu()
    started = time.perf_counter()
    build(KERNEL.replace("NUMBER", str(number)), number)(x)
    torch.cuda.synchronize()
    seconds = time.perf_counter() - started
    torch.testing.assert_close(x.cpu(), expected)
    return seconds


def time_flashinfer(number: int) -> float:
    torch, flashinfer = map(importlib.import_module, ["torch", "flashinfer"])
    query, keys, values = (torch.randn(*size, 8, 128, device="cuda").half() for size in ([], [512], [512]))
    weights = torch.einsum("hd,khd->hk", query.float(), keys.float()).div(128**0.5).softmax(-1)
    expected = torch.einsum("hk,khd->hd", weights, values.float()).half().cpu()
    started = time.perf_counter()
    found = flashinfer.single_decode_with_kv_cache(query, keys, values).cpu()
    seconds = time.perf_counter() - started
    torch.testing.assert_close(found, expected, atol=2e-3, rtol=2e-3)
    return seconds


BUILDER = ["torch.utils.cpp_extension"]
PROGRAMS: dict[str, Callable[[int], float]] = {
    "flashinfer": time_flashinfer,
    "tvm-ffi": partial(time_add, tvm_ffi, ["tvm_ffi.cpp"]),
    "cubin": partial(time_add, cubin, ["cupy"]),
    "cupy": partial(time_add, cupy, ["cupy"]),
    "torch-load": partial(time_add, torch_load, BUILDER),
    "load_inline": partial(time_add, load_inline, BUILDER),
    "use_pch": partial(time_add, partial(load_inline, use_pch=True), BUILDER),
    "no_implicit_headers": partial(time_add, partial(load_inline, no_implicit_headers=True), BUILDER),
    "cubinet.load": partial(time_add, cubinet_load, ["cubinet"]),
}

if __name__ == "__main__":
    Path(os.environ["SECONDS_FILE"]).write_text(str(PROGRAMS[sys.argv[1]](int(sys.argv[2]))))
