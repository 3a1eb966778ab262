#include "gemm.h"

#include <cutlass/gemm/device/gemm.h>

#include <stdexcept>

namespace gemm {

using ByRow = cutlass::layout::RowMajor;
using Product = cutlass::gemm::device::Gemm<float, ByRow, float, ByRow, float, ByRow>;

void multiply(Shape shape, const DeviceMatrix& a, const DeviceMatrix& b, DeviceMatrix& c) {
    const cutlass::TensorRef<float, ByRow> result(c.data(), shape.columns);
    const Product::Arguments arguments({shape.rows, shape.columns, shape.depth}, {a.data(), shape.depth},
                                       {b.data(), shape.columns}, result, result, {1.0f, 0.0f});
    const cutlass::Status status = Product()(arguments);
    if (status != cutlass::Status::kSuccess) throw std::runtime_error(cutlassGetStatusString(status));
}

}  // namespace gemm
