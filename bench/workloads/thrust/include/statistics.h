#pragma once

#include <vector>

// The value that the given share of all values lies below.
float quantile(const std::vector<float>& values, double share);

// How many values fall in each of `bins` equal parts of [0, 1).
std::vector<int> histogram(const std::vector<float>& values, int bins);
