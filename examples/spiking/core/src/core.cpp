#include "spiking/core.h"

namespace spiking {

std::vector<int> count_spikes(const std::vector<Neuron>& neurons, int steps) {
    std::vector<int> counts;
    for (const Neuron& neuron : neurons) {
        int potential = 0, spikes = 0;
        for (int step = 0; step < steps; ++step) {
            potential += neuron.input - potential * neuron.leak_percent / 100;
            if (potential < 0) potential = 0;
            if (potential >= neuron.threshold) ++spikes, potential = 0;
        }
        counts.push_back(spikes);
    }
    return counts;
}

}  // namespace spiking
