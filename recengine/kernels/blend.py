"""Putting the scores of unlike models on one scale, and adding them up."""

from typing import Any

import numpy as np
from numba import float32, float64, int32, int64

from recengine.arrays import Array
from recengine.kernels.compiling import inlined, kernel, reads, writes


@inlined
def _eighth_power(score: float, base: float) -> Any:
    lead = float64(score - base if score > base else float32(0))
    square = lead * lead
    return (square * square) * (square * square)


@kernel(reads(float32, 2), reads(int64), reads(int32), float32, writes(float32, 2))
def add_scaled(scores: Array, offsets: Array, seen: Array, weight: float, sums: Array) -> None:
    """Add each row of `scores`, times `weight` over the row's size, to the start of that of `sums`.

    A row whose mean is negative is first raised by it. Its size is then the 8-norm of the unseen
    items' positive scores, which is about the best of them, but does not hang on one item. In both
    arrays -inf means no opinion. The sparse rows `offsets` and `seen` list what each row has seen.
    """
    zero, width = float32(0), scores.shape[1]
    for row in range(len(scores)):
        own, mixed = scores[row], sums[row]
        total = zero
        for item in range(width):
            total += own[item] if own[item] > -np.inf else zero
        shift, powers, of_seen = min(float32(total / width), zero), 0.0, 0.0
        for item in range(width):
            powers += _eighth_power(own[item], shift)
        for cell in range(offsets[row], offsets[row + 1]):
            of_seen += _eighth_power(own[seen[cell]], shift)
        # The floor keeps rounding noise from counting in full, when only seen items stand out.
        size = max(powers - of_seen, 1e-13 * powers) ** 0.125 or 1.0
        scale = float32(weight / size)
        for item in range(width):
            so_far = mixed[item] if mixed[item] > -np.inf else zero
            added = so_far + scale * (own[item] - shift)
            mixed[item] = added if own[item] > -np.inf else mixed[item]
