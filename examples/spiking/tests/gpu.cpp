#include "spiking/gpu.h"

#include <gtest/gtest.h>

TEST(Gpu, AgreesWithTheCpu) {
    std::vector<spiking::Neuron> neurons;
    for (int i = 0; i < 5000; ++i) neurons.push_back({i % 97 - 10, 50 + i % 200, i % 30});
    EXPECT_EQ(spiking::gpu::count_spikes(neurons, 500), spiking::count_spikes(neurons, 500));
}

TEST(Gpu, NamesItsDriver) { EXPECT_NE(spiking::gpu::describe_device().find(", driver "), std::string::npos); }
