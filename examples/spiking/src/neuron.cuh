#pragma once

#include "spiking/core.h"

namespace spiking::gpu {

// Moves `potential` on by one step, and says whether the neuron fired.
__device__ bool advance(const Neuron& neuron, int& potential);

}  // namespace spiking::gpu
