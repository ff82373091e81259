"""Sparse rows times a dense matrix."""

import numpy as np
from numba import float32, int32, int64, uint32

from recengine.arrays import Array
from recengine.kernels.compiling import kernel, reads, writes

# All the rows go through one strip of columns before the next, while it is in the cache.
_STRIP = 512


@kernel(
    reads(int64), reads(int32), reads(float32), reads(float32, 2), reads(int32), writes(float32, 2)
)
def sum_rows(
    offsets: Array, columns: Array, values: Array, matrix: Array, places: Array, products: Array
) -> None:
    """Write column c of the product to column `places[c]`, for each row that is not empty."""
    sums = np.empty(_STRIP, np.float32)
    for start in range(0, len(places), _STRIP):
        width = min(_STRIP, len(places) - start)
        targets = places[start:]
        for row in range(len(products)):
            cell, stop = offsets[row], offsets[row + 1]
            if cell == stop:
                continue
            sums[:] = 0
            while cell + 4 <= stop:
                a, b = matrix[columns[cell], start:], matrix[columns[cell + 1], start:]
                c, d = matrix[columns[cell + 2], start:], matrix[columns[cell + 3], start:]
                p, q, r, s = values[cell], values[cell + 1], values[cell + 2], values[cell + 3]
                for n in range(width):
                    sums[n] += p * a[n] + q * b[n] + r * c[n] + s * d[n]
                cell += 4
            while cell < stop:
                a, p = matrix[columns[cell], start:], values[cell]
                for n in range(width):
                    sums[n] += p * a[n]
                cell += 1
            for n in range(width):
                products[row, uint32(targets[n])] = sums[n]
