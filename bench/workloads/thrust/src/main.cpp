#include "statistics.h"

int main() {
    std::vector<float> values;
    for (int i = 0; i < 1024; ++i) values.push_back(i * 37 % 1024 / 1024.0f);
    return quantile(values, 0.5) == 511 / 1024.0f && histogram(values, 4) == std::vector<int>(4, 256) ? 0 : 1;
}
