// Computes y = a * x + y on the GPU, and checks every element.
#include <cstdio>
#include <cstdlib>
#include <vector>

__global__ void saxpy(float a, const float* x, float* y, int count) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) y[index] = a * x[index] + y[index];
}

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    std::fprintf(stderr, "cannot use a GPU: %s\n", cudaGetErrorString(status));
    std::exit(1);
}

int main() {
    constexpr int count = 1 << 20;
    constexpr size_t bytes = count * sizeof(float);
    std::vector<float> x(count), y(count, 1.0f);
    for (int i = 0; i < count; ++i) x[i] = i;

    float *device_x, *device_y;
    check(cudaMalloc(&device_x, bytes));
    check(cudaMalloc(&device_y, bytes));
    check(cudaMemcpy(device_x, x.data(), bytes, cudaMemcpyHostToDevice));
    check(cudaMemcpy(device_y, y.data(), bytes, cudaMemcpyHostToDevice));
    saxpy<<<count / 256, 256>>>(2.0f, device_x, device_y, count);
    check(cudaGetLastError());
    check(cudaMemcpy(y.data(), device_y, bytes, cudaMemcpyDeviceToHost));

    int wrong = 0;
    for (int i = 0; i < count; ++i) wrong += y[i] != 2.0f * i + 1.0f;
    std::printf("y[0] = %.0f, y[%d] = %.0f, %d of %d wrong\n", y[0], count - 1, y.back(), wrong, count);
    return wrong != 0;
}
