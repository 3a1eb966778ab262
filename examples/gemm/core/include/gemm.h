#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace gemm {

// Of C = A B, where A is rows x depth and B is depth x columns. All are stored row by row.
struct Shape {
    int rows, columns, depth;
};

// Throws std::runtime_error for a failure.
void check(cudaError_t status);

class DeviceMatrix {
public:
    explicit DeviceMatrix(std::span<const float> values);
    float* data() const { return memory.get(); }
    std::vector<float> download() const;

private:
    std::size_t count;
    std::unique_ptr<float, cudaError_t (*)(void*)> memory{nullptr, cudaFree};
};

// Starts the product on the default stream.
void multiply(Shape shape, const DeviceMatrix& a, const DeviceMatrix& b, DeviceMatrix& c);

// The same on the CPU. Throws std::invalid_argument if a matrix does not have the shape's size.
std::vector<float> multiply_on_host(Shape shape, std::span<const float> a, std::span<const float> b);

}  // namespace gemm
