#pragma once

#ifdef __CUDACC__
#define WARP_SHARED __host__ __device__
#else
#define WARP_SHARED
#endif

// Dynamic time warping. Each of `batch` tables of costs becomes, in place, a table of the cheapest paths' costs.
struct Tables {
    float* cells;
    int batch, rows, columns;
};

// Needs the cells above and to the left to be done.
WARP_SHARED inline void relax(float* table, int columns, int row, int column) {
    float* cell = table + row * columns + column;
    if (row == 0 && column == 0) return;
    float best = row > 0 ? cell[-columns] : cell[-1];
    if (row > 0 && column > 0) {
        if (cell[-1] < best) best = cell[-1];
        if (cell[-columns - 1] < best) best = cell[-columns - 1];
    }
    *cell += best;
}

void warp_on_cpu(Tables tables);
void warp_on_gpu(Tables tables, struct CUstream_st* stream);
