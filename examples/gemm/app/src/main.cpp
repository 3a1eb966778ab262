// One layer of a network: a product by the library, and then a kernel that is loaded at run time.

#include "gemm.h"
#include "relu.fatbin.h"

#include <cstdio>
#include <exception>

static void relu(float* values, int count) {
    cudaLibrary_t library;
    cudaKernel_t kernel;
    gemm::check(cudaLibraryLoadData(&library, relu_fatbin, nullptr, nullptr, 0, nullptr, nullptr, 0));
    gemm::check(cudaLibraryGetKernel(&kernel, library, "relu"));
    void* arguments[] = {&values, &count};
    gemm::check(cudaLaunchKernel(reinterpret_cast<const void*>(kernel), (count + 255) / 256, 256, arguments));
    gemm::check(cudaDeviceSynchronize());
    gemm::check(cudaLibraryUnload(library));
}

int main() try {
    using Values = std::vector<float>;
    gemm::DeviceMatrix input(Values{1, 2}), weights(Values{1, -1, 2, 3, 0, -4}), output(Values(3));
    gemm::multiply({1, 3, 2}, input, weights, output);
    relu(output.data(), 3);
    for (float value : output.download()) std::printf("%g ", value);
    std::printf("\n");
} catch (const std::exception& error) {
    std::fprintf(stderr, "cannot use a GPU: %s\n", error.what());
    return 1;
}
