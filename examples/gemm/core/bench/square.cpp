#include "gemm.h"

#include <chrono>
#include <cstdio>
#include <string>

int main(int count, char** sizes) {
    constexpr int repeats = 20;
    for (int index = 1; index < count; ++index) {
        const int size = std::stoi(sizes[index]);
        const std::vector<float> ones(std::size_t(size) * size, 1);
        gemm::DeviceMatrix a(ones), b(ones), c(ones);
        const auto seconds_for = [&](int products) {
            const auto start = std::chrono::steady_clock::now();
            for (int done = 0; done < products; ++done) gemm::multiply({size, size, size}, a, b, c);
            gemm::check(cudaDeviceSynchronize());
            return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
        };
        seconds_for(1);  // The first launch also loads the kernel.
        std::printf("%5d: %.2f TFLOP/s\n", size, 2e-12 * size * size * size * repeats / seconds_for(repeats));
    }
}
