#include "warp.h"

// One block for each table. The cells of an antidiagonal do not depend on each other.
__global__ void sweep(Tables tables) {
    float* table = tables.cells + long{blockIdx.x} * tables.rows * tables.columns;
    for (int diagonal = 1; diagonal < tables.rows + tables.columns - 1; ++diagonal) {
        for (int row = threadIdx.x; row < tables.rows; row += blockDim.x) {
            int column = diagonal - row;
            if (column >= 0 && column < tables.columns) relax(table, tables.columns, row, column);
        }
        __syncthreads();
    }
}

void warp_on_gpu(Tables tables, cudaStream_t stream) { sweep<<<tables.batch, 128, 0, stream>>>(tables); }
