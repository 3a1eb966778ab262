#include "neuron.cuh"

#include <algorithm>

namespace spiking::gpu {

__device__ bool advance(const Neuron& neuron, int& potential) {
    potential = std::max(0, potential + neuron.input - potential * neuron.leak_percent / 100);
    bool fires = potential >= neuron.threshold;
    if (fires) potential = 0;
    return fires;
}

}  // namespace spiking::gpu
