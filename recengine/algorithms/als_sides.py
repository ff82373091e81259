"""The users' or the items' vectors in ALS, and the work on them that a pool shares out."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from recengine.arrays import Array
from recengine.data.pairs import Pairs
from recengine.kernels.als import solve_rows
from recengine.parallel.pool import Pool
from recengine.scoring.factors import Regularization

CG_STEPS = 2
_BLOCK_ROWS = 1024
_CELLS_A_PART = 65_536
_MOST_PARTS = 128
_ROW_COST_IN_CELLS = 8


class HalfStep(NamedTuple):
    """`turn` brings the side into the basis of `others`; vectors that are still zero need none."""

    turn: Array | None
    others: Array
    terms: Array
    priors: Array
    alpha: float
    relaxation: float
    sums_penalty: bool


@dataclass(frozen=True, eq=False)
class Side:
    vectors: Array
    offsets: Array
    indices: Array
    strengths: Array
    regularization: Array
    is_regularized_evenly: bool
    pinned: int | None  # the column that holds 1

    @classmethod
    def create(
        cls,
        liked: Pairs,
        width: int,
        regularization: Regularization,
        pinned: int | None,
        pool: Pool,
    ) -> Self:
        offsets, indices, strengths = map(pool.share, liked.arrays)
        vectors, weights = pool.zeros(len(liked), width), pool.share(regularization.of_rows(liked))
        if pinned is not None:
            vectors[:, pinned] = 1
        return cls(
            vectors, offsets, indices, strengths, weights, not regularization.per_like, pinned
        )

    @property
    def likes(self) -> Array:
        return np.diff(self.offsets)

    def transform(self, matrix: Array, pool: Pool) -> None:
        pool.map(partial(self._transform_part, matrix.astype(np.float32)), self._parts)

    def gram(self, pool: Pool) -> Array:
        return self._sum(self._gram_of_part, pool)

    def solve(self, step: HalfStep, pool: Pool) -> Array:
        """Gives the new Gram matrix, and if the step asks for it, the one weighted by lambda."""
        return self._sum(partial(self._solve_part, step), pool)

    @cached_property
    def _parts(self) -> list[range]:
        """Runs of rows that take about equally long."""
        cost = self.offsets + _ROW_COST_IN_CELLS * np.arange(len(self.offsets))
        count = part_count(len(self.indices), len(self.vectors))
        bounds = np.unique(np.searchsorted(cost, np.linspace(0, cost[-1], count + 1)))
        return [range(start, stop) for start, stop in itertools.pairwise(bounds)]

    def _sum(self, work: Callable[[range], Array], pool: Pool) -> Array:
        first, *rest = pool.map(work, self._parts)
        total = first.astype(np.float64)
        for part in rest:
            total += part
        return total

    def _transform_part(self, matrix: Array, part: range) -> None:
        for rows in _blocks(part):
            self.vectors[rows] = self.vectors[rows] @ matrix

    def _gram_of_part(self, part: range) -> Array:
        return _gram(self.vectors[part.start : part.stop])

    def _solve_part(self, step: HalfStep, part: range) -> Array:
        """Each block is turned, solved and summed while it is in the cache."""
        width = self.vectors.shape[1]
        sums = np.zeros((1 + step.sums_penalty, width, width), np.float32)
        for rows in _blocks(part):
            block, weights = self.vectors[rows], self.regularization[rows]
            if step.turn is not None:
                block[:] = block @ step.turn
            cells = self.offsets[rows.start : rows.stop + 1], self.indices, self.strengths
            solve_rows(
                *(block, step.others, step.terms, *cells, step.alpha),
                *(weights, step.priors[rows], CG_STEPS, step.relaxation),
            )
            sums[0] += (gram := _gram(block))
            if step.sums_penalty:
                is_even = self.is_regularized_evenly
                sums[1] += weights[0] * gram if is_even else _gram(block * weights[:, None] ** 0.5)
        return sums


def part_count(cells: int, rows: int) -> int:
    return min(max((cells + _ROW_COST_IN_CELLS * rows) // _CELLS_A_PART, 1), _MOST_PARTS)


def _blocks(part: range) -> list[slice]:
    return [slice(start, min(start + _BLOCK_ROWS, part.stop)) for start in part[::_BLOCK_ROWS]]


def _gram(rows: Array) -> Array:
    gram: Array = rows.T @ rows
    return gram
