#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/library.h>

int run_gemm();
int run_sort();
int run_stencil();

// Runs the suite's kernels on the tensor's GPU.
static int64_t check(const at::Tensor& anchor) {
    c10::cuda::CUDAGuard guard(anchor.device());
    return run_gemm() | run_sort() | run_stencil();
}

TORCH_LIBRARY(ops, library) { library.def("check", &check); }
