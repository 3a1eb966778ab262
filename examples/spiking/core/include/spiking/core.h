#pragma once

#include <vector>

namespace spiking {

// Potentials are whole numbers, so that every back end gives the very same spikes.
struct Neuron {
    int input;
    int threshold;
    int leak_percent;
};

// How often each neuron fires within `steps`, computed on the CPU.
std::vector<int> count_spikes(const std::vector<Neuron>& neurons, int steps);

}  // namespace spiking
