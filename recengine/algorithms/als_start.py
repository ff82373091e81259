"""Where ALS starts: item vectors that roughly span the leading singular vectors of the likes.

From random vectors, the first iterations of ALS do little else than find that subspace. A step of
power iteration gets about as far as one of them, for a fraction of the cost.
"""

from functools import partial

import numpy as np

from recengine.algorithms.als_sides import Side
from recengine.arrays import Array, aligned_zeros
from recengine.kernels.simd import LANES
from recengine.kernels.subspace import pass_through_users
from recengine.parallel.pool import Pool

_POWER_STEPS = 3  # with more, float32 loses the weaker directions of dense data
_TYPICAL_LENGTH = 0.3


def start_items(users: Side, items: Side, factors: int, pool: Pool, seed: int) -> None:
    """The columns don't depend on each other, and a narrow strip of them stays in the cache."""
    strips = [slice(start, min(start + LANES, factors)) for start in range(0, factors, LANES)]
    pool.map(partial(_fill_strip, users, items, seed), strips)
    scale = _TYPICAL_LENGTH * np.sqrt(np.count_nonzero(items.likes) / factors)
    matrix = np.eye(items.vectors.shape[1])
    matrix[:factors, :factors] = scale * _whitening(items.gram(pool)[:factors, :factors])
    items.transform(matrix, pool)


def _fill_strip(users: Side, items: Side, seed: int, columns: slice) -> None:
    damping = np.maximum(items.likes, 1).astype(np.float32)[:, None] ** -0.5
    strip, sums = (aligned_zeros(len(damping), LANES) for _ in range(2))
    noise = np.random.default_rng([seed, columns.start]).bytes(strip.size)
    strip[:] = np.frombuffer(noise, np.int8).reshape(strip.shape)
    for _ in range(_POWER_STEPS):
        sums[:] = 0
        pass_through_users(users.offsets, users.indices, strip, sums)
        sums *= damping
        # Without this, every column would turn into the first singular vector.
        np.matmul(sums, _whitening(sums.T @ sums), out=strip)
    items.vectors[:, columns] = strip[:, : columns.stop - columns.start]


def _whitening(gram: Array) -> Array:
    """Makes columns with this Gram matrix orthonormal, strongest first, as far as float32 allows."""
    sizes, axes = np.linalg.eigh(gram.astype(np.float64))
    matrix: Array = axes / np.sqrt(np.maximum(sizes, 1e-6 * sizes[-1] + 1e-20))
    return matrix[:, ::-1].astype(np.float32)
