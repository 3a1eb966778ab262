#include "gemm.h"

// Small whole numbers, so that every order of adding gives the same sum.
static std::vector<float> pattern(int count, int period) {
    std::vector<float> values(count);
    for (int index = 0; index < count; ++index) values[index] = index % period;
    return values;
}

int main() {
    // No size is a multiple of a tile's.
    const gemm::Shape shape{131, 67, 45};
    const auto a = pattern(shape.rows * shape.depth, 7), b = pattern(shape.depth * shape.columns, 5);
    gemm::DeviceMatrix left(a), right(b), product(pattern(shape.rows * shape.columns, 1));
    gemm::multiply(shape, left, right, product);
    return product.download() == gemm::multiply_on_host(shape, a, b) ? 0 : 1;
}
