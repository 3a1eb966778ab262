extern "C" __global__ void relu(float* values, int count) {
    const int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) values[index] = fmaxf(values[index], 0);
}
