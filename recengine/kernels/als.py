"""The least-squares problems of weighted ALS, one row at a time. Training and fold-in both run this.

For a row x, with y the other side's vectors, c = alpha * strength on the row's observed cells and
lambda its regularisation, it minimises

    sum over observed y of (1 + c)(1 - x.y)^2  +  sum over the other y of (x.y)^2
        +  lambda |x - prior|^2

The caller supplies both sides in the eigenbasis of the other side's Gram matrix. The sum over all
cells is then a diagonal, and no step costs width squared.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import float32, int32, int64

from recengine.arrays import Array
from recengine.kernels.compiling import Pointer, inlined, kernel, reads, writes
from recengine.kernels.gathered_rows import (
    add_rows,
    dot_rows,
    four_rows,
    four_values,
    prefetch_rows,
)
from recengine.kernels.simd import LANES, address, advance, load, prefetch, splat, store, total

# The rows of the `gram` argument. With biases, one coordinate of x is pinned to 1: FREE is 0 there,
# PINNED is 1, and PULL is minus that coordinate's row of the Gram matrix.
DIAGONAL, PULL, FREE, PINNED = range(4)

EXACT_UP_TO = 8  # must stay below LANES: an equation and its right-hand side fill one vector
FLOATS_AHEAD = 2048  # how far prefetching runs ahead of the arithmetic
_FLOATS_IN_CACHE = 65_536
# The share of the first squared residual at which float32 has nothing left to gain.
_SETTLED = 1e-10


class _Row(NamedTuple):
    """One row's problem. Its cells are `first` to `last`; later rows' cells go on to `end`."""

    x: Pointer
    others: Pointer
    width: int
    indices: Pointer
    strengths: Pointer
    alpha: float
    first: int
    last: int
    end: int
    ahead: int
    relaxation: float
    diagonal: Pointer
    inverse: Pointer  # of the diagonal; zero where x may not move
    linear: Pointer  # the right-hand side, without the observed cells


@inlined
def _solve_exactly(row: _Row, pinned: Pointer, scratch: Pointer) -> None:
    """By the Woodbury identity: a system with one equation for each observed cell."""
    width, count = row.width, row.last + 1 - row.first
    base, work, equations = scratch, advance(scratch, width), advance(scratch, 2 * width)
    for column in range(0, width, LANES):
        free_part = load(row.linear, column) * load(row.inverse, column)
        store(base, column, free_part + load(pinned, column))
    for i in range(count):
        store(equations, i * LANES, splat(0))

    for i in range(count):
        cell = row.first + i
        y = advance(row.others, row.indices[cell] * width)
        upcoming = advance(row.others, row.indices[min(cell + row.ahead, row.end)] * width)
        base_score = splat(0)
        for column in range(0, width, LANES):
            store(work, column, load(y, column) * load(row.inverse, column))
            base_score += load(y, column) * load(base, column)
            prefetch(upcoming, column)
        for j in range(0, i + 1, 4):
            dots = dot_rows(
                four_rows(row.others, width, row.indices, row.first + j, cell), width, work
            )
            for k in range(min(4, i + 1 - j)):
                equations[i * LANES + j + k] = equations[(j + k) * LANES + i] = dots[k]
        slack = float32(1) / (row.alpha * row.strengths[cell])
        equations[i * LANES + i] += slack
        equations[i * LANES + LANES - 1] = float32(1) + slack - total(base_score)

    # Gauss-Jordan; the system is positive definite, so it needs no pivoting.
    for i in range(count):
        pivot = load(equations, i * LANES) * splat(float32(1) / equations[i * LANES + i])
        for j in range(count):
            reduced = load(equations, j * LANES) - splat(equations[j * LANES + i]) * pivot
            store(equations, j * LANES, reduced)
        store(equations, i * LANES, pivot)

    for i in range(count):
        equations[i] = equations[i * LANES + LANES - 1]
    for column in range(0, width, LANES):
        store(work, column, splat(0))
    for i in range(0, count, 4):
        rows = four_rows(row.others, width, row.indices, row.first + i, row.last)
        add_rows(rows, width, four_values(equations, float32(1), i, count - 1), work)
    relaxation = splat(row.relaxation if count else float32(1))
    for column in range(0, width, LANES):
        solution = load(base, column) + load(work, column) * load(row.inverse, column)
        x = load(row.x, column)
        store(row.x, column, x + relaxation * (solution - x))


@inlined
def _pull_of_cell(confidence: float, score: float) -> Any:
    return float32(confidence > 0) + confidence * (float32(1) - score)


@inlined
def _find_residual(row: _Row, residual: Pointer) -> None:
    width = row.width
    for column in range(0, width, LANES):
        product = load(row.diagonal, column) * load(row.x, column)
        store(residual, column, load(row.linear, column) - product)
    for cell in range(row.first, row.last + 1, 4):
        prefetch_rows(four_rows(row.others, width, row.indices, cell + row.ahead, row.end), width)
        rows = four_rows(row.others, width, row.indices, cell, row.last)
        c = four_values(row.strengths, row.alpha, cell, row.last)
        scores = dot_rows(rows, width, row.x)
        pulls = (
            _pull_of_cell(c[0], scores[0]),
            _pull_of_cell(c[1], scores[1]),
            _pull_of_cell(c[2], scores[2]),
            _pull_of_cell(c[3], scores[3]),
        )
        add_rows(rows, width, pulls, residual)


@inlined
def _curvature(row: _Row, direction: Pointer, product: Pointer, with_product: bool) -> Any:
    """direction . (system @ direction). The product itself takes as long again, so it is optional."""
    width = row.width
    diagonal_part = splat(0)
    for column in range(0, width, LANES):
        scaled = load(row.diagonal, column) * load(direction, column)
        store(product, column, scaled)
        diagonal_part += scaled * load(direction, column)
    curvature = total(diagonal_part)
    outgrows_cache = (row.last - row.first) * width > _FLOATS_IN_CACHE
    for cell in range(row.first, row.last + 1, 4):
        if outgrows_cache:
            ahead = cell + row.ahead
            prefetch_rows(four_rows(row.others, width, row.indices, ahead, row.last), width)
        rows = four_rows(row.others, width, row.indices, cell, row.last)
        c = four_values(row.strengths, row.alpha, cell, row.last)
        dots = dot_rows(rows, width, direction)
        scales = (c[0] * dots[0], c[1] * dots[1], c[2] * dots[2], c[3] * dots[3])
        curvature += (
            scales[0] * dots[0] + scales[1] * dots[1] + scales[2] * dots[2] + scales[3] * dots[3]
        )
        if with_product:
            add_rows(rows, width, scales, product)
    return curvature


@inlined
def _solve_iteratively(row: _Row, steps: int, scratch: Pointer) -> None:
    """By conjugate gradients from the current x, preconditioned by the diagonal."""
    width = row.width
    residual, direction, product = scratch, advance(scratch, width), advance(scratch, 2 * width)
    _find_residual(row, residual)
    sums = splat(0)
    for column in range(0, width, LANES):
        scaled = load(row.inverse, column) * load(residual, column)
        store(direction, column, scaled)
        sums += scaled * load(residual, column)
    error = total(sums)
    settled = max(_SETTLED * error, 1e-30)

    for step in range(steps):
        if error <= settled:
            return
        is_last = step == steps - 1
        length = error / _curvature(row, direction, product, not is_last)
        for column in range(0, width, LANES):
            move = splat(row.relaxation * length) * load(direction, column)
            store(row.x, column, load(row.x, column) + move)
        if is_last:
            return
        sums = splat(0)
        for column in range(0, width, LANES):
            left = load(residual, column) - splat(length) * load(product, column)
            store(residual, column, left)
            sums += left * left * load(row.inverse, column)
        carried = splat(total(sums) / error)
        error = total(sums)
        for column in range(0, width, LANES):
            scaled = load(row.inverse, column) * load(residual, column)
            store(direction, column, scaled + carried * load(direction, column))


@kernel(
    *(writes(float32, 2), reads(float32, 2), reads(float32, 2)),
    *(reads(int64), reads(int32), reads(float32), float32),
    *(reads(float32), reads(float32, 2), int64, float32),
)
def solve_rows(
    solved: Array,
    others: Array,
    gram: Array,
    offsets: Array,
    indices: Array,
    strengths: Array,
    alpha: float,
    regularization: Array,
    priors: Array,
    steps: int,
    relaxation: float,
) -> None:
    """Improve each row of `solved` in place. Its width must be a multiple of `LANES`.

    Row r observes `indices[offsets[r] : offsets[r + 1]]`, with positive strengths. `priors` has a row
    for each row, or none for zeros. Short rows are solved exactly, and longer ones get up to `steps`
    CG steps. Each row then moves `relaxation` times the way to its solution.
    """
    width = solved.shape[1]
    memory = np.empty(6 * width + LANES * LANES, np.float32)
    diagonal = address(memory)
    inverse, linear = advance(diagonal, width), advance(diagonal, 2 * width)
    scratch = advance(diagonal, 3 * width)
    terms = address(gram)
    has_priors = len(priors) > 0
    ahead = max(FLOATS_AHEAD // width, 8)

    for r in range(len(solved)):
        weight = splat(regularization[r])
        for column in range(0, width, LANES):
            part = load(terms, DIAGONAL * width + column) + weight
            store(diagonal, column, part)
            store(inverse, column, load(terms, FREE * width + column) / part)
            part = load(terms, PULL * width + column)
            if has_priors:
                part += weight * load(address(priors), r * width + column)
            store(linear, column, part)
        row = _Row(
            advance(address(solved), r * width),
            address(others),
            width,
            address(indices),
            address(strengths),
            alpha,
            offsets[r],
            offsets[r + 1] - 1,
            offsets[-1] - 1,
            ahead,
            relaxation,
            diagonal,
            inverse,
            linear,
        )
        if offsets[r + 1] - offsets[r] <= EXACT_UP_TO:
            _solve_exactly(row, advance(terms, PINNED * width), scratch)
        else:
            _solve_iteratively(row, steps, scratch)
    memory[0] = 0  # numba frees an array after its last use, and pointers into it don't count
