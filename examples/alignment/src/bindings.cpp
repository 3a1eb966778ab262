#include <ATen/core/Tensor.h>
#include <torch/csrc/utils/pybind.h>

#ifdef WITH_CUDA
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#endif

#include "warp.h"

static at::Tensor cheapest_paths(const at::Tensor& costs) {
    TORCH_CHECK(costs.dim() == 3 && costs.numel() > 0 && costs.scalar_type() == at::kFloat,
                "costs must be floats, as batch x rows x columns");
    at::Tensor paths = costs.clone(at::MemoryFormat::Contiguous);
    Tables tables{paths.data_ptr<float>(), int(paths.size(0)), int(paths.size(1)), int(paths.size(2))};
    if (paths.is_cpu()) {
        warp_on_cpu(tables);
        return paths;
    }
#ifdef WITH_CUDA
    c10::cuda::CUDAGuard guard(paths.device());
    warp_on_gpu(tables, c10::cuda::getCurrentCUDAStream());
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    return paths;
#else
    TORCH_CHECK(false, "alignment was built without CUDA");
#endif
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
    module.def("cheapest_paths", &cheapest_paths);
#ifdef WITH_CUDA
    module.attr("with_cuda") = true;
#else
    module.attr("with_cuda") = false;
#endif
}
