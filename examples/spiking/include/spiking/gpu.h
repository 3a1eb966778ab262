#pragma once

#include <string>

#include "spiking/core.h"

namespace spiking::gpu {

// As spiking::count_spikes. Throws std::runtime_error if CUDA fails.
std::vector<int> count_spikes(const std::vector<Neuron>& neurons, int steps);

// The first GPU's name and its driver's version.
std::string describe_device();

// Writes one count to a line, making the file's folder if need be.
void save(const std::vector<int>& counts, const std::string& path);

}  // namespace spiking::gpu
