#include "suite.cuh"

// A bitonic network over the values that one thread holds, unrolled at compile time.
template <int Width, int Run = 2, int Gap = 1, typename T>
__device__ __forceinline__ void sort_registers(T (&values)[Width]) {
#pragma unroll
    for (int low = 0; low < Width; ++low) {
        int high = low ^ Gap;
        if (high > low && (values[low] > values[high]) == ((low & Run) == 0)) {
            T kept = values[low];
            values[low] = values[high];
            values[high] = kept;
        }
    }
    if constexpr (Gap > 1) {
        sort_registers<Width, Run, Gap / 2>(values);
    } else if constexpr (Run < Width) {
        sort_registers<Width, Run * 2, Run>(values);
    }
}

template <typename T, int Width>
__global__ void sort_rows(T* rows) {
    T values[Width];
    rows += (blockIdx.x * blockDim.x + threadIdx.x) * Width;
#pragma unroll
    for (int i = 0; i < Width; ++i) values[i] = rows[i];
    sort_registers(values);
#pragma unroll
    for (int i = 0; i < Width; ++i) rows[i] = values[i];
}

template <typename T, int Width>
void run(const char* group, const char* type) {
    Buffer<T> rows(4096 * Width, 3);
    sort_rows<T, Width><<<32, 128>>>(rows.data);
    report(group, type, rows.checksum());
}

template <typename T>
void run_widths(const char* type) {
    run<T, 4>("sort 4", type);
    run<T, 8>("sort 8", type);
    run<T, 16>("sort 16", type);
}

int main() {
    run_widths<int>("int");
    run_widths<float>("float");
    run_widths<double>("double");
    return verdict();
}
