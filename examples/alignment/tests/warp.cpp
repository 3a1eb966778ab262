#include "warp.h"

#include <gtest/gtest.h>

TEST(Warp, TakesTheDiagonal) {
    float cells[] = {1, 9, 9, 2};
    warp_on_cpu({cells, 1, 2, 2});
    EXPECT_EQ(cells[3], 3);
}
