"""Array types and helpers shared by the whole library."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

_CACHE_LINE_BYTES = 64


def aligned_zeros(*shape: int) -> Array:
    """Float32 zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * 4
    memory = np.zeros(size + _CACHE_LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE_BYTES
    return memory[start : start + size].view(np.float32).reshape(shape)


def offsets_of(lengths: Array) -> Array:
    """Where each of several consecutive runs starts, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def owners_of(offsets: Array) -> Array:
    """The number of the run that each position belongs to."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


def select_runs(offsets: Array, runs: Array) -> tuple[Array, Array]:
    """The new offsets and the old positions of the chosen runs, laid end to end."""
    lengths = offsets[runs + 1] - offsets[runs]
    selected = offsets_of(lengths)
    return selected, np.arange(selected[-1]) + np.repeat(offsets[runs] - selected[:-1], lengths)


def unit_rows(matrix: Array) -> Array:
    """Each row scaled to length one; zero rows stay zero."""
    norms = np.linalg.norm(matrix, axis=1, keepdims=True)
    scaled: Array = matrix / np.where(norms > 0, norms, 1)
    return scaled
