#include "suite.cuh"

// Each block makes a square tile of C, and each thread an Each x Each patch of it.
template <typename T, int Tile, int Depth, int Each>
__global__ void gemm(const T* a, const T* b, T* c, int size) {
    constexpr int side = Tile / Each, threads = side * side;
    __shared__ T from_a[Depth][Tile + 1], from_b[Depth][Tile];
    const int row = threadIdx.x / side * Each, column = threadIdx.x % side * Each;
    T sums[Each][Each] = {};
    for (int start = 0; start < size; start += Depth) {
#pragma unroll
        for (int done = 0; done < Tile * Depth; done += threads) {
            int i = done + threadIdx.x;
            from_a[i % Depth][i / Depth] = a[(blockIdx.y * Tile + i / Depth) * size + start + i % Depth];
            from_b[i / Tile][i % Tile] = b[(start + i / Tile) * size + blockIdx.x * Tile + i % Tile];
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < Depth; ++k) {
#pragma unroll
            for (int i = 0; i < Each * Each; ++i) {
                sums[i / Each][i % Each] += from_a[k][row + i / Each] * from_b[k][column + i % Each];
            }
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < Each * Each; ++i) {
        T* out = c + (blockIdx.y * Tile + row + i / Each) * size + blockIdx.x * Tile + column + i % Each;
        *out = sums[i / Each][i % Each] + T(1);
    }
}

template <typename T, int Tile, int Depth, int Each>
void run(const char* type) {
    const int size = 512;
    Buffer<T> a(size * size, 1), b(size * size, 2), c(size * size);
    gemm<T, Tile, Depth, Each><<<dim3(size / Tile, size / Tile), Tile * Tile / Each / Each>>>(a.data, b.data, c.data, size);
    report("gemm", type, c.checksum());
}

template <typename T>
void run_shapes(const char* type) {
    run<T, 32, 8, 2>(type);
    run<T, 64, 8, 4>(type);
    run<T, 64, 16, 4>(type);
    run<T, 128, 8, 8>(type);
}

int main() {
    run_shapes<int>("int");
    run_shapes<float>("float");
    run_shapes<double>("double");
    return verdict();
}
