"""The one top-K selection: a heap, fed from rows of scores or straight from vectors."""

from typing import Any

import numpy as np
from numba import boolean, float32, int8, int32, int64

from recengine.arrays import Array
from recengine.kernels.compiling import Pointer, inlined, kernel, reads, writes
from recengine.kernels.gathered_rows import dot_rows, four_rows
from recengine.kernels.simd import LANES, address, highest, load, splat, total

SKETCH_STEPS = 127

# Ties go by a fixed shuffle of the items: their own order often follows popularity, which would
# flatter a model that knows nothing. Multiplying by an odd number can be undone.
_LOW_BITS = 0xFFFFFFFF
_SHUFFLE = 0x9E3779B1
_UNSHUFFLE = pow(_SHUFFLE, -1, _LOW_BITS + 1)
_EMPTY = np.iinfo(np.int64).min
_LOWEST = np.finfo(np.float32).min
_CANDIDATES_AT_ONCE = 64
_ROUNDING_MARGIN = 1.001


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
def _score_of(key: int) -> Any:
    ordered = key >> 32
    magnitude = np.int32(abs(ordered)).view(np.float32)
    return magnitude if ordered >= 0 else -magnitude


@inlined
def _boosted(score: float, weight: float) -> Any:
    """A weight above 1 always helps, so it divides a negative score."""
    return score * weight if score > 0 else score / weight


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


@inlined
def _offer(heap: Pointer, size: int, score: float, item: int) -> Any:
    """Returns the score that a later item must reach."""
    key = _sort_key(score, item)
    if key > heap[0]:
        _replace_smallest(heap, size, key)
    return _LOWEST if heap[0] == _EMPTY else _score_of(heap[0])


@inlined
def _empty_into(heap: Pointer, size: int, items: Pointer, scores: Pointer) -> None:
    for place in range(size - 1, -1, -1):
        items[place] = -1 if heap[0] == _EMPTY else _item_of(heap[0])
        scores[place] = -np.inf if heap[0] == _EMPTY else _score_of(heap[0])
        _replace_smallest(heap, place, heap[place])


@inlined
def _product(query: Array, vectors: Array, item: int) -> Any:
    width, sums = len(query), splat(0)
    for column in range(0, width, LANES):
        sums += load(address(query), column) * load(address(vectors), item * width + column)
    return total(sums)


@kernel(reads(float32, 2), reads(boolean), writes(int32, 2), writes(float32, 2))
def select_top(scores: Array, allowed: Array, top_items: Array, top_scores: Array) -> None:
    """Fill each row with its best allowed items, best first, then with item -1 and score -inf.

    Scores of -inf or NaN are never chosen.
    """
    size, count = scores.shape[1], top_items.shape[1]
    heap = np.empty(count, np.int64)
    for row in range(len(scores) if count else 0):
        heap[:] = _EMPTY
        floor = _LOWEST
        for start in range(0, size, LANES):
            stop = min(start + LANES, size)
            if stop - start == LANES and highest(load(address(scores), row * size + start)) < floor:
                continue
            for item in range(start, stop):
                if scores[row, item] >= floor and allowed[item]:
                    floor = _offer(address(heap), count, scores[row, item], item)
        _empty_into(address(heap), count, address(top_items[row]), address(top_scores[row]))
    heap[:] = 0  # keeps the array alive while pointers into it are in use


@kernel(reads(float32), reads(float32), writes(float32))
def boost(scores: Array, weights: Array, boosted: Array) -> None:
    for item in range(len(scores)):
        boosted[item] = _boosted(scores[item], weights[item])


@kernel(
    *(reads(float32), reads(float32, 2), reads(int8, 2), reads(float32), reads(int32)),
    *(reads(boolean), reads(float32), float32, writes(int32), writes(float32)),
)
def select_top_products(
    query: Array,
    vectors: Array,
    sketches: Array,
    norms: Array,
    items: Array,
    allowed: Array,
    weights: Array,
    heaviest: float,
    top_items: Array,
    top_scores: Array,
) -> None:
    """`select_top` of the query's boosted dot products with `vectors`, without most of the work.

    Row r of `sketches` and `norms` belongs to `items[r]`, and the norms fall. No product exceeds that
    of the two norms (Cauchy-Schwarz), so the scan ends once that falls short. Until then it reads
    sketches, which are directions rounded to multiples of 1 / SKETCH_STEPS, and computes a true product
    only where the rounding leaves a chance. Without `weights`, none applies and `heaviest` is 1.
    """
    size, width, count = len(sketches), vectors.shape[1], len(top_items)
    heap = np.full(count, _EMPTY, np.int64)
    rows = np.empty(_CANDIDATES_AT_ONCE + 1, np.int32)
    is_weighted = len(weights) > 0
    reach = float32(_ROUNDING_MARGIN) * np.sqrt((query * query).sum())
    doubt = float32(_ROUNDING_MARGIN / 2) * np.abs(query).sum()
    floor, row = _LOWEST, 0
    while count and row < size and reach * norms[row] * heaviest >= floor:
        found = 0
        while found < _CANDIDATES_AT_ONCE and row < size:
            is_candidate = allowed[items[row]]
            if is_weighted:
                is_candidate &= reach * norms[row] * weights[items[row]] >= floor
            rows[found] = row
            found += is_candidate
            row += 1
        for first in range(0, found, 4):
            four = four_rows(address(sketches), width, address(rows), first, found - 1)
            rough = dot_rows(four, width, address(query))
            best = (
                max(max(rough) + doubt, float32(0)) * norms[rows[first]] * float32(1 / SKETCH_STEPS)
            )
            if best * heaviest < floor:
                continue
            for n in range(first, min(first + 4, found)):
                item = items[rows[n]]
                weight = weights[item] if is_weighted else float32(1)
                most = (rough[n - first] + doubt) * norms[rows[n]] * float32(1 / SKETCH_STEPS)
                if _boosted(most, weight) >= floor:
                    score = _boosted(_product(query, vectors, item), weight)
                    if score >= floor:
                        floor = _offer(address(heap), count, score, item)
    _empty_into(address(heap), count, address(top_items), address(top_scores))
    heap[:], rows[:] = 0, 0  # keeps the arrays alive while pointers into them are in use
