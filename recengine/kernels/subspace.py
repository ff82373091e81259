"""One step of power iteration on the likes, for a strip of `LANES` columns."""

import numpy as np
from numba import float32, int32, int64

from recengine.arrays import Array
from recengine.kernels.compiling import kernel, reads, writes
from recengine.kernels.simd import LANES, address, load, splat, store


@kernel(reads(int64), reads(int32), reads(float32, 2), writes(float32, 2))
def pass_through_users(offsets: Array, items: Array, strip: Array, sums: Array) -> None:
    """Each user adds up their items' rows of `strip`, and adds that to the same rows of `sums`.

    Their sum is divided by the root of their number of likes. It stays in a register, so nothing
    is stored for a user.
    """
    liked, source, target = address(items), address(strip), address(sums)
    for user in range(len(offsets) - 1):
        start, stop = offsets[user], offsets[user + 1]
        taste = splat(0)
        for cell in range(start, stop):
            taste += load(source, liked[cell] * LANES)
        taste = taste * splat(float32(1) / np.sqrt(float32(stop - start)))
        for cell in range(start, stop):
            store(target, liked[cell] * LANES, load(target, liked[cell] * LANES) + taste)
