"""The one sparse similarity kernel: rows of a sparse product, whole or cut to their best cells."""

from typing import Any

import numpy as np
from numba import float32, int32, int64, uint32, uint64

from recengine.arrays import Array
from recengine.kernels.compiling import Pointer, inlined, kernel, reads, writes
from recengine.kernels.simd import address

_SPARSE_ROWS = reads(int64), reads(int32), reads(float32)
_LOW_BITS = 0xFFFFFFFF


@inlined
def _add_row(
    sums: Pointer, factor: float, columns: Pointer, values: Pointer, start: int, stop: int
) -> None:
    """A row's columns differ, so four sums can be read before any is written back."""
    while start + 4 <= stop:
        a, b = uint32(columns[start]), uint32(columns[start + 1])
        c, d = uint32(columns[start + 2]), uint32(columns[start + 3])
        sums[a], sums[b], sums[c], sums[d] = (
            sums[a] + factor * values[start],
            sums[b] + factor * values[start + 1],
            sums[c] + factor * values[start + 2],
            sums[d] + factor * values[start + 3],
        )
        start += 4
    while start < stop:
        sums[columns[start]] += factor * values[start]
        start += 1


@inlined
def _key(value: float, column: int) -> Any:
    """One integer for both. The bits of positive floats are ordered as the floats are."""
    return (int64(np.float32(value).view(np.int32)) << 32) | column


@inlined
def _value_of(key: int) -> Any:
    return np.int32(key >> 32).view(np.float32)


@inlined
def _move_largest_first(keys: Pointer, size: int, count: int) -> None:
    """Quickselect without branches. Neighbours need no order, which a heap would pay for."""
    low, high = 0, size
    while low < count < high:
        place = low + int64(uint64(keys[low]) * uint64(0x9E3779B1) % uint64(high - low))
        pivot, keys[place] = keys[place], keys[high - 1]
        split = low
        for place in range(low, high - 1):
            key = keys[place]
            keys[place], keys[split] = keys[split], key
            split += key > pivot
        keys[high - 1], keys[split] = keys[split], pivot
        low, high = (split + 1, high) if split < count else (low, split)


@kernel(*_SPARSE_ROWS, *_SPARSE_ROWS, writes(float32, 2))
def add_products(
    offsets: Array,
    columns: Array,
    values: Array,
    index_offsets: Array,
    index_columns: Array,
    index_values: Array,
    sums: Array,
) -> None:
    """Add the product of the rows and the index to `sums`."""
    for row in range(len(sums)):
        for cell in range(offsets[row], offsets[row + 1]):
            start, stop = index_offsets[columns[cell]], index_offsets[columns[cell] + 1]
            others, weights = address(index_columns), address(index_values)
            _add_row(address(sums[row]), values[cell], others, weights, start, stop)


@kernel(writes(float32, 2))
def keep_positive(votes: Array) -> None:
    """Turn all the others into -inf."""
    for row in range(len(votes)):
        own = votes[row]
        for column in range(len(own)):
            own[column] = own[column] if own[column] > 0 else float32(-np.inf)


@kernel(
    *(*_SPARSE_ROWS, reads(float32, 2), *_SPARSE_ROWS, reads(float32, 2), float32, int64, int64),
    *(writes(float32), writes(int64), writes(int64), writes(int32), writes(float32)),
)
def find_nearest(
    offsets: Array,
    columns: Array,
    values: Array,
    scales: Array,
    index_offsets: Array,
    index_columns: Array,
    index_values: Array,
    index_scales: Array,
    shrinkage: float,
    count: int,
    first_self: int,
    zeros: Array,
    scratch: Array,
    near_offsets: Array,
    near_columns: Array,
    similarities: Array,
) -> None:
    """For each row, the `count` columns of the index with the highest positive similarity.

    `scales` holds (norm, centre) for each row, and `index_scales` for each column. The similarity is
    (product - centre * centre) / (norm * norm + shrinkage). Unless `first_self` is negative, row r is
    column `first_self + r`, which is left out. `zeros` has a place for each column, and `scratch` one
    more.
    """
    sums, keys = address(zeros), address(scratch)
    others, weights = address(index_columns), address(index_values)
    end = near_offsets[0] = 0
    for row in range(len(scales)):
        work = 0
        for cell in range(offsets[row], offsets[row + 1]):
            start, stop = index_offsets[columns[cell]], index_offsets[columns[cell] + 1]
            _add_row(sums, values[cell], others, weights, start, stop)
            work += stop - start
        if first_self >= 0:
            sums[first_self + row] = 0

        # The columns that were reached are found by a scan or a second walk, whichever is shorter.
        found = 0
        if 2 * work > len(zeros):
            for other in range(len(zeros)):
                keys[found] = other
                found += sums[other] != 0
        else:
            for cell in range(offsets[row], offsets[row + 1]):
                for place in range(index_offsets[columns[cell]], index_offsets[columns[cell] + 1]):
                    other = others[place]
                    keys[found] = _key(sums[other], other)
                    found += sums[other] != 0
                    sums[other] = 0
            for place in range(found):
                sums[keys[place] & _LOW_BITS] = _value_of(keys[place])

        kept, norm, centre = 0, scales[row, 0], scales[row, 1]
        for place in range(found):
            other = keys[place] & _LOW_BITS
            covariance = sums[other] - centre * index_scales[other, 1]
            similarity = float32(covariance / (norm * index_scales[other, 0] + shrinkage))
            sums[other] = 0
            keys[kept] = _key(similarity, other)
            kept += (similarity > 0) & (similarity < np.inf)
        _move_largest_first(keys, kept, count)
        for place in range(min(kept, count)):
            near_columns[end] = keys[place] & _LOW_BITS
            similarities[end] = _value_of(keys[place])
            end += 1
        near_offsets[row + 1] = end
