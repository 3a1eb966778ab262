#include <thrust/device_vector.h>
#include <thrust/sort.h>
#include <thrust/transform.h>

#include "statistics.h"

struct Clamp {
    __device__ float operator()(float value) const { return fminf(fmaxf(value, 0.0f), 1.0f); }
};

float quantile(const std::vector<float>& values, double share) {
    if (values.size() < 1) return 0;
    thrust::device_vector<float> sorted(values.begin(), values.end());
    thrust::transform(sorted.begin(), sorted.end(), sorted.begin(), Clamp{});
    thrust::sort(sorted.begin(), sorted.end());
    return sorted[static_cast<size_t>(share * (values.size() - 1))];
}
