#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <vector>

// Device memory, filled with small whole numbers so that every order of summing gives the same result.
template <typename T>
class Buffer {
  public:
    explicit Buffer(size_t count, unsigned seed = 0);
    Buffer(const Buffer&) = delete;
    ~Buffer() { cudaFree(data); }
    long long checksum() const;

    T* data = nullptr;
    size_t count;
};

// Prints one variant's checksum, and remembers whether it differs from the first of its group.
void report(const char* group, const char* variant, long long checksum);

// The exit code: whether CUDA worked, and all variants of each group agreed.
int verdict();
