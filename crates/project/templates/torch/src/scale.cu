// Kernels compile several times faster without torch's headers, so the bindings have a file of their own.

__global__ void scale_kernel(const float* values, float* result, float factor, size_t count) {
    size_t index = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
    if (index < count) result[index] = values[index] * factor;
}

void launch_scale(const float* values, float* result, float factor, size_t count, cudaStream_t stream) {
    if (count > 0) scale_kernel<<<(count + 255) / 256, 256, 0, stream>>>(values, result, factor, count);
}
