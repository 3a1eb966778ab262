// This file keeps to torch's stable ABI, so one build runs with this torch and every later one.

#include <cuda_runtime.h>
#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#if TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 10
#error "this extension needs torch 2.10 or later"
#endif

using torch::stable::Tensor;

void launch_scale(const float* values, float* result, float factor, size_t count, cudaStream_t stream);

Tensor scale(const Tensor& given, double factor) {
    bool is_float = given.scalar_type() == torch::headeronly::ScalarType::Float;
    STD_TORCH_CHECK(given.is_cuda() && is_float, "scale takes a float tensor on a GPU");
    torch::stable::accelerator::DeviceGuard guard(given.get_device_index());
    void* stream = nullptr;
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(given.get_device_index(), &stream));
    Tensor values = torch::stable::contiguous(given);
    Tensor result = torch::stable::empty_like(values);
    launch_scale(values.const_data_ptr<float>(), result.mutable_data_ptr<float>(), static_cast<float>(factor),
                 values.numel(), static_cast<cudaStream_t>(stream));
    cudaError_t status = cudaGetLastError();
    STD_TORCH_CHECK(status == cudaSuccess, cudaGetErrorString(status));
    return result;
}

STABLE_TORCH_LIBRARY(my_project, library) { library.def("scale(Tensor values, float factor) -> Tensor"); }

STABLE_TORCH_LIBRARY_IMPL(my_project, CompositeExplicitAutograd, library) { library.impl("scale", TORCH_BOX(&scale)); }
