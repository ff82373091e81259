"""How near the ALS kernel comes to this machine's arithmetic peak and memory bandwidth.

python -m benchmarks.als_limits DATA
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp
from numba import float32, int32

from benchmarks.als_fits import ALPHA, REGULARIZATION, fit_recengine
from benchmarks.als_rows import THREADS, chosen_rows
from recengine.algorithms.als_sides import CG_STEPS
from recengine.algorithms.alternating import diagonalise
from recengine.arrays import Array, aligned_zeros
from recengine.data.pairs import Pairs
from recengine.kernels.als import EXACT_UP_TO, FLOATS_AHEAD, solve_rows
from recengine.kernels.compiling import kernel, reads
from recengine.kernels.simd import LANES, address, load, prefetch, splat, total
from recengine.parallel.pool import Pool, single_threaded_blas

PARTS = 64
TABLE_SHAPE = (1 << 22, 64)  # a gibibyte, which no cache holds
SQUARE = 1536


@kernel(reads(float32, 2), reads(int32))
def read_rows(table: Array, rows: Array) -> float:
    """The kernel's reads, with its prefetching and next to no arithmetic."""
    width, floats, sums = table.shape[1], address(table), splat(0)
    ahead = FLOATS_AHEAD // width
    for place in range(len(rows)):
        start, upcoming = rows[place] * width, rows[min(place + ahead, len(rows) - 1)] * width
        row_sum = splat(0)
        for column in range(0, width, LANES):
            prefetch(floats, upcoming + column)
            row_sum += load(floats, start + column)
        sums += row_sum
    checksum: float = total(sums)
    return checksum


def best_seconds(tasks: list[Callable[[], object]]) -> float:
    """The quickest of three runs of all the tasks, on `THREADS` threads."""
    times = []
    for _ in range(3):
        started = time.perf_counter()
        Pool(lambda: THREADS).map(lambda task: task(), tasks)
        times.append(time.perf_counter() - started)
    return min(times)


def reading_seconds(table: Array, rows: Array) -> float:
    return best_seconds([partial(read_rows, table, part) for part in np.array_split(rows, PARTS)])


def machine_limits() -> tuple[float, float, float]:
    """Flops a second of a matrix product; bytes a second of rows read in order, and at random."""
    squares = np.ones((THREADS, 2, SQUARE, SQUARE), np.float32)
    seconds = best_seconds([partial(np.matmul, left, left, out) for left, out in squares])
    table = aligned_zeros(*TABLE_SHAPE)
    table += 1
    in_order = np.arange(len(table), dtype=np.int32)
    return (
        THREADS * 2 * SQUARE**3 / seconds,
        table.nbytes / reading_seconds(table, in_order),
        table.nbytes / reading_seconds(table, np.random.default_rng(0).permutation(in_order)),
    )


def work_of(liked: Pairs, width: int) -> tuple[float, float]:
    """The flops that the method needs, and the bytes if each cell's vector is fetched once."""
    cells = liked.lengths.astype(float)
    exact = cells * (cells + 1) + 5 * cells + 9
    iterative = (4 * CG_STEPS + 2) * cells + 12 * CG_STEPS + 1
    flops = width * np.where(cells <= EXACT_UP_TO, exact, iterative).sum()
    return flops, (4 * width + 8) * cells.sum() + 8 * width * len(cells)


def half_step(liked: Pairs, solved: Array, others: Array) -> tuple[float, float, float, float]:
    """The kernel's flops, bytes and seconds, and the seconds that its gathering alone takes."""
    width = solved.shape[1]
    rotation, terms = diagonalise((others.T @ others).astype(float), width, None)
    solved, others = (
        np.matmul(side, rotation.astype(np.float32), out=aligned_zeros(*side.shape))
        for side in (solved, others)
    )
    weights, no_priors = np.full(len(solved), REGULARIZATION, np.float32), solved[:0]

    def solve(rows: Array) -> None:
        part, offsets = np.s_[rows[0] : rows[-1] + 1], liked.offsets[rows[0] : rows[-1] + 2]
        cells = offsets, liked.columns, liked.strengths
        solve_rows(
            solved[part], others, terms, *cells, ALPHA, weights[part], no_priors, CG_STEPS, 1.3
        )

    parts = np.array_split(np.arange(len(solved)), PARTS)
    seconds = best_seconds([partial(solve, rows) for rows in parts])
    return *work_of(liked, width), seconds, reading_seconds(others, liked.columns)


def main() -> None:
    with single_threaded_blas():
        peak, streaming, gathering = machine_limits()
        print(
            f"{THREADS} threads: {peak / 1e9:.0f} GFLOP/s in a float32 matrix product; memory gives "
            f"{streaming / 1e9:.0f} GB/s in order, and {gathering / 1e9:.0f} GB/s in random rows"
        )
        for name, file, factors in chosen_rows(__doc__):
            matrix = sp.load_npz(file)
            users, items = fit_recengine(matrix, factors, 1, threads=THREADS)
            liked = Pairs.from_matrix(matrix)
            halves = half_step(liked, users, items), half_step(liked.transposed, items, users)
            flops, size, seconds, reading = np.sum(halves, axis=0)
            print(
                f"{name:11} {seconds * 1000:4.0f} ms an iteration, {flops / size:.1f} flops a byte: "
                f"{flops / seconds / 1e9:3.0f} GFLOP/s ({flops / seconds / peak:.0%} of the peak), "
                f"{size / seconds / 1e9:3.0f} GB/s ({size / seconds / streaming:.0%} of memory's); "
                f"only gathering the same rows takes {reading / seconds:.0%} of the time",
                flush=True,
            )


if __name__ == "__main__":
    main()
