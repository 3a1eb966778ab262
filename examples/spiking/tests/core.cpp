#include "spiking/core.h"

#include <gtest/gtest.h>

TEST(Core, FiresAtItsThreshold) { EXPECT_EQ(spiking::count_spikes({{10, 40, 0}}, 100), std::vector<int>{25}); }

TEST(Core, ALeakCanKeepItSilent) { EXPECT_EQ(spiking::count_spikes({{10, 40, 50}}, 100), std::vector<int>{0}); }
