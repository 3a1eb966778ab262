#pragma once

#include <nccl.h>

// One process and its GPU. Both buffers hold `count` values for each of the `size` ranks.
struct Rank {
    int rank, size;
    size_t count;
    ncclComm_t comm;
    cudaStream_t stream;
    int *sent, *received;
};

// What each rank sends.
__host__ __device__ inline int sent_by(int rank, size_t index) { return int(index % 251) * (rank + 1); }

__host__ __device__ inline int sum_of_ranks(int size, size_t index) { return int(index % 251) * size * (size + 1) / 2; }

void check(cudaError_t status);
void check(ncclResult_t status);

template <typename Expected>
__global__ void count_differences(const int* values, size_t count, Expected expected, int* differences) {
    size_t index = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
    if (index < count && values[index] != expected(index)) atomicAdd(differences, 1);
}

// How many of the first `count` received values are not as expected.
template <typename Expected>
int wrong_values(const Rank& self, size_t count, Expected expected) {
    int *device, wrong = 0;
    check(cudaMalloc(&device, sizeof wrong));
    check(cudaMemsetAsync(device, 0, sizeof wrong, self.stream));
    count_differences<<<count / 256 + 1, 256, 0, self.stream>>>(self.received, count, expected, device);
    check(cudaGetLastError());
    check(cudaStreamSynchronize(self.stream));
    check(cudaMemcpy(&wrong, device, sizeof wrong, cudaMemcpyDeviceToHost));
    check(cudaFree(device));
    return wrong;
}

// Each program defines this: it runs its collective, and returns the number of wrong values.
int run_collective(const Rank& self);
