"""The one top-K selection."""

from typing import Any

import numpy as np
from numba import boolean, float32, int32, int64

from recengine.arrays import Array
from recengine.kernels.compiling import Pointer, inlined, kernel, reads, writes
from recengine.kernels.simd import LANES, address, highest, load

# Ties go by a fixed shuffle of the items: their own order often follows popularity, which would
# flatter a model that knows nothing. Multiplying by an odd number can be undone.
_LOW_BITS = 0xFFFFFFFF
_SHUFFLE = 0x9E3779B1
_UNSHUFFLE = pow(_SHUFFLE, -1, _LOW_BITS + 1)
_EMPTY = np.iinfo(np.int64).min


@inlined
def _sort_key(score: float, item: int) -> Any:
    """An integer that orders by score, then by the shuffle."""
    bits = int64(np.float32(score).view(np.int32))
    ordered = bits if bits >= 0 else -(bits & 0x7FFFFFFF)
    return (ordered << 32) | ((item + 1) * _SHUFFLE & _LOW_BITS)


@inlined
def _item_of(key: int) -> int:
    return ((key & _LOW_BITS) * _UNSHUFFLE & _LOW_BITS) - 1


@inlined
def _replace_smallest(heap: Pointer, size: int, key: int) -> None:
    parent, child = 0, 1
    while child < size:
        if child + 1 < size and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= key:
            break
        heap[parent] = heap[child]
        parent, child = child, 2 * child + 1
    heap[parent] = key


@kernel(reads(float32, 2), reads(boolean), writes(int32, 2), writes(float32, 2))
def select_top(scores: Array, allowed: Array, top_items: Array, top_scores: Array) -> None:
    """Fill each row with its best allowed items, best first, then with item -1 and score -inf.

    Scores of -inf or NaN are never chosen.
    """
    size, count = scores.shape[1], top_items.shape[1]
    heap = np.empty(count, np.int64)
    for row in range(len(scores) if count else 0):
        heap[:] = _EMPTY
        floor = np.finfo(np.float32).min
        for start in range(0, size, LANES):
            stop = min(start + LANES, size)
            if stop - start == LANES and highest(load(address(scores), row * size + start)) < floor:
                continue
            for item in range(start, stop):
                if scores[row, item] >= floor and allowed[item]:
                    key = _sort_key(scores[row, item], item)
                    if key > heap[0]:
                        _replace_smallest(address(heap), count, key)
                        if heap[0] != _EMPTY:
                            floor = scores[row, _item_of(heap[0])]
        for place in range(count - 1, -1, -1):
            item = -1 if heap[0] == _EMPTY else _item_of(heap[0])
            top_items[row, place] = item
            top_scores[row, place] = -np.inf if item < 0 else scores[row, item]
            _replace_smallest(address(heap), place, heap[place])
    heap[:] = 0  # keeps the array alive while pointers into it are in use
