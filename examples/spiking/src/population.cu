#include <memory>
#include <stdexcept>

#include "neuron.cuh"
#include "spiking/gpu.h"

namespace spiking::gpu {

__global__ void simulate(const Neuron* neurons, size_t count, int steps, int* spikes) {
    size_t index = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
    if (index >= count) return;
    int potential = 0, fired = 0;
    for (int step = 0; step < steps; ++step) fired += advance(neurons[index], potential);
    spikes[index] = fired;
}

static void check(cudaError_t status) {
    if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

template <typename T>
static auto allocate(size_t count) {
    T* memory = nullptr;
    check(cudaMalloc(&memory, count * sizeof(T)));
    return std::unique_ptr<T, decltype(&cudaFree)>(memory, cudaFree);
}

std::vector<int> count_spikes(const std::vector<Neuron>& neurons, int steps) {
    size_t count = neurons.size();
    std::vector<int> counts(count);
    if (count == 0) return counts;
    auto population = allocate<Neuron>(count);
    auto spikes = allocate<int>(count);
    check(cudaMemcpy(population.get(), neurons.data(), count * sizeof(Neuron), cudaMemcpyHostToDevice));
    simulate<<<count / 128 + 1, 128>>>(population.get(), count, steps, spikes.get());
    check(cudaGetLastError());
    check(cudaMemcpy(counts.data(), spikes.get(), count * sizeof(int), cudaMemcpyDeviceToHost));
    return counts;
}

}  // namespace spiking::gpu
