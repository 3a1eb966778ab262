#include "warp.h"

void warp_on_cpu(Tables tables) {
    for (long index = 0; index < tables.batch; ++index) {
        float* table = tables.cells + index * tables.rows * tables.columns;
        for (int row = 0; row < tables.rows; ++row) {
            for (int column = 0; column < tables.columns; ++column) relax(table, tables.columns, row, column);
        }
    }
}
