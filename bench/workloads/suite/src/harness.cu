#include "suite.cuh"

#include <map>
#include <string>

template <typename T>
__global__ void fill(T* values, size_t count, unsigned seed) {
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        unsigned bits = (unsigned(i) + seed) * 2654435761u;
        values[i] = seed ? T((bits ^ bits >> 15) % 7) : T(0);
    }
}

template <typename T>
__global__ void weigh(const T* values, size_t count, unsigned long long* total) {
    unsigned long long sum = 0;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        sum += static_cast<long long>(values[i]) * (i % 1021 + 1);
    }
    for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_down_sync(~0u, sum, lanes);
    if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

template <typename T>
Buffer<T>::Buffer(size_t count, unsigned seed) : count(count) {
    cudaMalloc(&data, count * sizeof(T));
    fill<<<64, 256>>>(data, count, seed);
}

template <typename T>
long long Buffer<T>::checksum() const {
    Buffer<unsigned long long> total(1);
    weigh<<<64, 256>>>(data, count, total.data);
    long long sum = 0;
    cudaMemcpy(&sum, total.data, sizeof sum, cudaMemcpyDeviceToHost);
    return sum;
}

template class Buffer<int>;
template class Buffer<float>;
template class Buffer<double>;
template class Buffer<long long>;

static std::map<std::string, long long> first_checksums;
static int disagreements = 0;

void report(const char* group, const char* variant, long long checksum) {
    disagreements += first_checksums.emplace(group, checksum).first->second != checksum;
    std::printf("%s %s: %lld\n", group, variant, checksum);
}

int verdict() { return cudaDeviceSynchronize() != cudaSuccess || cudaGetLastError() != cudaSuccess || disagreements; }
