#include <cub/device/device_histogram.cuh>

#include "statistics.h"

std::vector<int> histogram(const std::vector<float>& values, int bins) {
    float* samples;
    int* counts;
    void* scratch = nullptr;
    size_t bytes = 0;
    const int size = values.size();
    cudaMalloc(&samples, size * sizeof(float));
    cudaMalloc(&counts, bins * sizeof(int));
    cudaMemcpy(samples, values.data(), size * sizeof(float), cudaMemcpyHostToDevice);
    cub::DeviceHistogram::HistogramEven(scratch, bytes, samples, counts, bins + 1, 0.0f, 1.0f, size);
    cudaMalloc(&scratch, bytes);
    cub::DeviceHistogram::HistogramEven(scratch, bytes, samples, counts, bins + 1, 0.0f, 1.0f, size);
    std::vector<int> result(bins);
    cudaMemcpy(result.data(), counts, bins * sizeof(int), cudaMemcpyDeviceToHost);
    for (void* memory : {static_cast<void*>(samples), static_cast<void*>(counts), scratch}) cudaFree(memory);
    return result;
}
