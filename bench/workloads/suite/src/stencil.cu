#include "suite.cuh"

constexpr int tile = 16;

// A box filter on a square grid that wraps around.
template <typename T, int Radius>
__global__ void box(const T* in, T* out, int size) {
    constexpr int span = tile + 2 * Radius;
    __shared__ T near[span][span];
    for (int i = threadIdx.y * tile + threadIdx.x; i < span * span; i += tile * tile) {
        int y = (blockIdx.y * tile + i / span - Radius + size) % size;
        int x = (blockIdx.x * tile + i % span - Radius + size) % size;
        near[i / span][i % span] = in[y * size + x];
    }
    __syncthreads();
    T sum = 0;
#pragma unroll
    for (int y = 0; y <= 2 * Radius; ++y) {
#pragma unroll
        for (int x = 0; x <= 2 * Radius; ++x) sum += near[threadIdx.y + y][threadIdx.x + x] * T(1 + (x + y) % 3);
    }
    out[(blockIdx.y * tile + threadIdx.y) * size + blockIdx.x * tile + threadIdx.x] = sum;
}

template <typename T, int Radius>
void run(const char* group, const char* type) {
    const int size = 1024;
    Buffer<T> in(size * size, 4), out(size * size);
    box<T, Radius><<<dim3(size / tile, size / tile), dim3(tile, tile)>>>(in.data, out.data, size);
    report(group, type, out.checksum());
}

template <typename T>
void run_radii(const char* type) {
    run<T, 1>("box 1", type);
    run<T, 3>("box 3", type);
    run<T, 5>("box 5", type);
}

int main() {
    run_radii<int>("int");
    run_radii<float>("float");
    run_radii<double>("double");
    return verdict();
}
