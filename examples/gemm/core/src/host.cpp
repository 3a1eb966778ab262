#include "gemm.h"

#include <stdexcept>

namespace gemm {

void check(cudaError_t status) {
    if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

DeviceMatrix::DeviceMatrix(std::span<const float> values) : count(values.size()) {
    float* device = nullptr;
    check(cudaMalloc(&device, values.size_bytes()));
    memory.reset(device);
    check(cudaMemcpy(device, values.data(), values.size_bytes(), cudaMemcpyHostToDevice));
}

std::vector<float> DeviceMatrix::download() const {
    std::vector<float> values(count);
    check(cudaMemcpy(values.data(), data(), count * sizeof(float), cudaMemcpyDeviceToHost));
    return values;
}

std::vector<float> multiply_on_host(Shape shape, std::span<const float> a, std::span<const float> b) {
    const std::size_t rows = shape.rows, columns = shape.columns, depth = shape.depth;
    if (a.size() != rows * depth || b.size() != depth * columns) throw std::invalid_argument("the sizes differ");
    std::vector<float> c(rows * columns);
    for (std::size_t row = 0; row < rows; ++row)
        for (std::size_t step = 0; step < depth; ++step)
            for (std::size_t column = 0; column < columns; ++column)
                c[row * columns + column] += a[row * depth + step] * b[step * columns + column];
    return c;
}

}  // namespace gemm
