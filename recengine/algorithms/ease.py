"""EASE (Steck 2019): each item's likes as a linear function of the likes of all the others.

With X the users x items strengths, it minimises |X - XB|^2 + lambda |B|^2 with B's diagonal held
at zero. With P the inverse of X'X + lambda I, the solution is B[i, j] = -P[i, j] / P[j, j].

P comes from Gauss-Jordan sweeps over the lower triangle, a block of items at a time. That is as much
arithmetic as LAPACK's Cholesky inverse, but it runs on the pool, and can stop between sweeps.
"""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field
from scipy.linalg import lapack

from recengine.algorithms.base import Algorithm, Params, Searched, Trainer
from recengine.arrays import Array
from recengine.data.dataset import Dataset
from recengine.data.pairs import Pairs
from recengine.errors import TrainingError
from recengine.kernels.similarity import add_products
from recengine.neighbours.tables import shared
from recengine.parallel.pool import Pool
from recengine.scoring.linear import LinearScorer
from recengine.search.ranges import Interval, Range

_BLOCK = 256
_TILE = 4 * _BLOCK  # so that a product is still in the cache when it is subtracted
_REGULARIZATION_PER_LIKE = 3


class EaseParams(Params):
    regularization: Annotated[
        float | None, Field(gt=0, le=1e12), Searched(Interval(low=1, high=100_000, log=True))
    ] = None
    """By default three times a user's mean number of likes, weighted by their squared strengths."""
    dropout: Annotated[float, Field(ge=0, le=0.99)] = 0
    """Regularises each item by its popularity, as hiding this share of the likes would."""
    user_power: Annotated[float, Field(ge=0, le=2)] = 0
    """The higher, the less each like of a busy user counts."""
    popularity_power: Annotated[float, Field(ge=-1, le=1)] = 0
    """The higher, the more popular items are held back."""

    def for_data(self, data: Dataset) -> Self:
        return self.model_copy(update={"regularization": self.regularization or _suited(data)})

    @classmethod
    def search_ranges(cls, fixed: Mapping[str, Any], data: Dataset | None) -> dict[str, Range]:
        if data is None:
            return super().search_ranges(fixed, data)
        middle = _suited(data)
        return {"regularization": Interval(low=middle / 20, high=middle * 20, log=True)}


def _suited(data: Dataset) -> float:
    liked = data.histories.liked
    per_user = np.square(liked.strengths).sum(dtype=float) / np.count_nonzero(liked.lengths)
    return float(f"{_REGULARIZATION_PER_LIKE * per_user:.2g}")


def _is_liked(data: Dataset) -> Array:
    return np.bincount(data.histories.liked.columns, minlength=len(data.items)) > 0


class EaseTrainer(Trainer):
    def __init__(self, data: Dataset, params: EaseParams, pool: Pool, seed: int) -> None:
        self._known = _is_liked(data)
        liked = data.histories.liked
        if not self._known.all():
            liked = liked.among(self._known)
        size = liked.width
        self._pool = pool
        self._matrix, self._panel = pool.zeros(size, size), pool.zeros(size, _BLOCK)
        # The longest rows of the triangle come first, so that the workers end together.
        self._blocks = [slice(n, min(n + _BLOCK, size)) for n in range(0, size, _BLOCK)][::-1]
        self._unswept = list(self._blocks)
        self.epochs = len(self._blocks)
        fans = liked.transposed
        self._damping = (fans.lengths**params.popularity_power).astype(np.float32)
        pairs = shared(fans, pool), shared(_by_activity(liked, params.user_power), pool)
        pool.map(partial(_fill_gram, self._matrix, *pairs), self._blocks)
        self._matrix[np.diag_indices(size)] /= 1 - params.dropout
        self._matrix[np.diag_indices(size)] += params.regularization or _suited(data)

    def step(self) -> None:
        """Sweeping every block turns the matrix into -P."""
        matrix, pivots = self._matrix, self._unswept.pop()
        factor, failed = lapack.dpotrf(matrix[pivots, pivots], lower=True)
        if failed:
            raise TrainingError("ease cannot tell some items apart. Raise its regularization.")
        root = lapack.dtrtri(factor, lower=True)[0].astype(np.float32)
        run = partial(self._pool.map, parts=self._blocks)
        run(partial(_fill_panel, matrix, self._panel, pivots, root))
        run(partial(_sweep, matrix, self._panel, pivots))
        if not self._unswept:
            run(partial(_mirror, matrix))
            scales = -1 / (matrix.diagonal() * self._damping)
            run(partial(_scale, matrix, self._damping, scales))
            np.fill_diagonal(matrix, 0)

    def export(self) -> LinearScorer:
        """The weights mean nothing before the last step."""
        return LinearScorer(self._known, self._matrix)


def _by_activity(liked: Pairs, power: float) -> Pairs:
    """A like still weighs 1 on average, so that the regularization keeps its meaning."""
    if not power:
        return liked
    weights = liked.spread(np.maximum(liked.lengths, 1) ** -power)
    return liked.with_strengths(liked.strengths * weights / weights.mean())


def _scale(matrix: Array, of_rows: Array, of_columns: Array, rows: slice) -> None:
    matrix[rows] *= of_columns
    matrix[rows] *= of_rows[rows, None]


def _fill_gram(matrix: Array, fans: Pairs, liked: Pairs, rows: slice) -> None:
    add_products(*fans.slice(rows.start, rows.stop).arrays, *liked.arrays, matrix[rows])


def _crossing(matrix: Array, rows: slice, columns: slice) -> Array:
    """A view of a block of the symmetric matrix, from its lower triangle."""
    return matrix[rows, columns] if rows.start >= columns.start else matrix[columns, rows].T


def _fill_panel(matrix: Array, panel: Array, pivots: slice, root: Array, rows: slice) -> None:
    """`root.T @ root` is the inverse of the pivots' own block."""
    crossing = _crossing(matrix, rows, pivots)
    if rows == pivots:
        panel[rows], crossing[:] = 0, -root.T @ root
    else:
        panel[rows, : len(root)] = scaled = crossing @ root.T
        crossing[:] = scaled @ root


def _sweep(matrix: Array, panel: Array, pivots: slice, rows: slice) -> None:
    if rows == pivots:
        return
    panel = panel[:, : pivots.stop - pivots.start]
    for start in range(0, rows.stop, _TILE):
        columns = slice(start, min(start + _TILE, rows.stop))
        matrix[rows, columns] -= panel[rows] @ panel[columns].T


def _mirror(matrix: Array, rows: slice) -> None:
    for start in range(0, rows.start, _BLOCK):
        matrix[start : start + _BLOCK, rows] = matrix[rows, start : start + _BLOCK].T


def ease_memory(data: Dataset, params: EaseParams) -> int:
    size = int(_is_liked(data).sum())
    return 4 * size * (size + _BLOCK) + 32 * data.event_count


EASE = Algorithm(
    name="ease",
    summary="A weight for every pair of items, in closed form. Needs 4 bytes a pair, also to serve.",
    params=EaseParams,
    trainer=EaseTrainer,
    memory=ease_memory,
)
