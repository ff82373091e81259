"""The alternation of ALS: changing basis, and spreading the kernel's rows over a pool.

Both sides have the same columns: the factors, then with biases two more, which are (bias, 1) for a
user and (1, bias) for an item, then zeros up to a whole number of vectors. A score is then always a
plain dot product, which survives any rotation that both sides share.
"""

import itertools
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import scipy.linalg

from recengine.arrays import Array, aligned_zeros
from recengine.data.pairs import Pairs
from recengine.errors import TrainingError
from recengine.kernels.als import DIAGONAL, FREE, PINNED, PULL, solve_rows
from recengine.kernels.simd import LANES
from recengine.parallel.pool import Pool
from recengine.scoring.factors import FactorScorer, Regularization

_CG_STEPS = 2
# Overshooting each solution a little saves about a third of the iterations.
_RELAXATION = 1.3
# Balancing costs the cube of the width, on one thread, so wider vectors get it once an iteration.
_ALWAYS_BALANCED_WIDTH = 256
_BLOCK_ROWS = 1024
_CELLS_A_PART = 65_536
_MOST_PARTS = 128
_ROW_COST_IN_CELLS = 8


@dataclass(frozen=True, eq=False)
class _Side:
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
    ) -> "_Side":
        arrays = liked.offsets, liked.columns, liked.strengths, regularization.of_rows(liked)
        offsets, indices, strengths, weights = map(pool.share, arrays)
        vectors = pool.zeros(len(liked), width)
        if pinned is not None:
            vectors[:, pinned] = 1
        return cls(
            vectors, offsets, indices, strengths, weights, not regularization.per_like, pinned
        )

    def parts(self) -> list[range]:
        """Runs of rows that take about equally long."""
        cost = self.offsets + _ROW_COST_IN_CELLS * np.arange(len(self.offsets))
        count = int(np.clip(cost[-1] // _CELLS_A_PART, 1, _MOST_PARTS))
        bounds = np.unique(np.searchsorted(cost, np.linspace(0, cost[-1], count + 1)))
        return [range(start, stop) for start, stop in itertools.pairwise(bounds)]


class Alternation:
    def __init__(
        self,
        liked: Pairs,
        factors: int,
        biases: bool,
        alpha: float,
        user_regularization: Regularization,
        item_regularization: Regularization,
        iterations: int,
        pool: Pool,
        seed: int,
    ) -> None:
        self._factors, self._alpha, self._pool = factors, alpha, pool
        self._user_regularization = user_regularization
        self._used = factors + 2 * biases
        self._width = width = -(-self._used // LANES) * LANES
        user_pin, item_pin = (factors + 1, factors) if biases else (None, None)
        self._users = _Side.create(liked, width, user_regularization, user_pin, pool)
        self._items = _Side.create(liked.transposed, width, item_regularization, item_pin, pool)
        self._parts = {side: side.parts() for side in (self._users, self._items)}
        self._half_steps, self._last_half_step = 0, 2 * iterations - 1

        # Popular items end with longer vectors, and starting them so saves most of an iteration.
        likes = np.diff(self._items.offsets)
        lengths = 0.35 * np.sqrt(likes / (likes.mean() * factors), dtype=np.float32)
        noise = np.random.default_rng(seed).random((len(likes), factors), np.float32) - 0.5
        self._items.vectors[:, :factors] = noise * lengths[:, None]

        # The stored vectors are the plain ones times `_basis`. In that basis, `_gram` belongs to
        # the side solved last, and `_penalties` are each side's Gram matrix, weighted by lambda.
        self._basis = np.eye(width)
        self._gram = (self._items.vectors.T @ self._items.vectors).astype(np.float64)
        self._penalties: dict[_Side, Array] = {}
        self._priors: Array = np.empty((0, 0), np.float32)

    def solve_users(self) -> None:
        self._solve(self._users, self._items)

    def solve_items(self, priors: Array | None = None) -> None:
        """Once the items are anchored, each is drawn towards its row of `priors`, not towards zero."""
        self._solve(self._items, self._users, priors)

    def anchor_items(self, pull: float) -> None:
        """From now on each factor keeps its meaning, so that priors can be learnt for it.

        Every item is then regularised by `pull` times the mean of those that have likes.
        """
        weights = self._items.regularization
        weights[:] = pull * weights[np.diff(self._items.offsets) > 0].mean()
        self._priors = self._pool.zeros(*self._items.vectors.shape)

    def item_factors(self) -> Array:
        factors: Array = self._items.vectors @ self._basis[: self._factors].T.astype(np.float32)
        return factors

    @property
    def _has_plain_basis(self) -> bool:
        """Without biases or priors no column has a meaning, so any basis serves as the plain one."""
        return self._users.pinned is not None or len(self._priors) > 0

    def export(self, score: Literal["dot", "cosine"]) -> FactorScorer:
        """Call it after `solve_items`."""
        if self._has_plain_basis:
            self._turn_to_plain_basis()
        rotation, terms = _diagonalise(self._gram, self._used, self._users.pinned)
        vectors = aligned_zeros(*self._items.vectors.shape)
        np.matmul(self._items.vectors, rotation.astype(np.float32), out=vectors)
        return FactorScorer(
            vectors=vectors,
            basis=rotation.astype(np.float32),
            gram=terms,
            known=np.diff(self._items.offsets) > 0,
            factors=self._factors,
            alpha=self._alpha,
            regularization=self._user_regularization,
            score=score,
            user_vectors=self._users.vectors[:, : self._used],
        )

    def _solve(self, side: _Side, other: _Side, priors: Array | None = None) -> None:
        if (
            self._width > _ALWAYS_BALANCED_WIDTH
            and side is self._items
            and not self._has_plain_basis
        ):
            rotation, terms = _diagonalise(self._gram, self._used, side.pinned)
            for_side = for_other = rotation
        else:
            for_side, for_other = self._balance(side, other)
            gram = for_other.T @ self._gram @ for_other
            rotation, terms = _diagonalise(gram, self._used, side.pinned)
            for_side, for_other = for_side @ rotation, for_other @ rotation
        self._basis = rotation if self._has_plain_basis else np.eye(self._width)
        self._transform(other, for_other)
        if priors is not None:
            np.matmul(priors, rotation[: self._factors].astype(np.float32), out=self._priors)

        overshoots = 2 <= self._half_steps < self._last_half_step
        work = partial(
            _solve_part,
            side,
            for_side.astype(np.float32),
            other.vectors,
            terms,
            self._priors if priors is not None else self._priors[:0],
            self._alpha,
            _RELAXATION if overshoots else 1.0,
        )
        self._gram, self._penalties[side] = np.sum(self._pool.map(work, self._parts[side]), 0)
        self._half_steps += 1
        if not np.isfinite(self._gram).all():
            raise TrainingError("Training diverged. Raise regularization, or lower alpha.")

    def _balance(self, side: _Side, other: _Side) -> tuple[Array, Array]:
        """For each side, a map back to the plain basis that also evens out the two sides' sizes.

        Multiplying one side by a matrix and the other by its inverse transpose keeps every score.
        This picks the matrix with the least regularisation cost, which plain ALS takes dozens of
        iterations to approach.
        """
        for_side, for_other = self._basis.T.copy(), self._basis.T.copy()
        if side in self._penalties and not len(self._priors):
            factors, plain = self._factors, self._basis[: self._factors]
            mine, theirs = (
                plain @ penalty @ plain.T if self._has_plain_basis else penalty[:factors, :factors]
                for penalty in (self._penalties[side], self._penalties[other])
            )
            # The ridge keeps unused directions still, when there are more factors than the data has.
            size = np.trace(self._penalties[side]) + np.trace(self._penalties[other])
            ridge = np.eye(factors) * (1e-5 * size + 1e-30)
            root = np.linalg.cholesky(mine + ridge)
            sizes, axes = np.linalg.eigh(root.T @ (theirs + ridge) @ root)
            scales = sizes**0.25
            inverse_axes = scipy.linalg.solve_triangular(root, axes, trans="T", lower=True)
            for whole, part in (
                (for_side, inverse_axes * scales),
                (for_other, root @ axes / scales),
            ):
                if self._has_plain_basis:
                    whole[:, :factors] = plain.T @ part
                else:
                    whole[:factors, :factors] = part
        return for_side, for_other

    def _transform(self, side: _Side, matrix: Array) -> None:
        work = partial(_transform_part, side.vectors, matrix.astype(np.float32))
        self._pool.map(work, self._parts[side])
        if side in self._penalties:
            self._penalties[side] = matrix.T @ self._penalties[side] @ matrix

    def _turn_to_plain_basis(self) -> None:
        for side in (self._users, self._items):
            self._transform(side, self._basis.T)
        self._gram = self._basis @ self._gram @ self._basis.T
        self._basis = np.eye(self._width)


def _diagonalise(gram: Array, used: int, pinned: int | None) -> tuple[Array, Array]:
    """The rotation that makes the free columns' Gram matrix diagonal, and the kernel's terms."""
    free = np.array([column for column in range(used) if column != pinned])
    sizes, axes = np.linalg.eigh(gram[np.ix_(free, free)])
    rotation = np.eye(len(gram))
    rotation[np.ix_(free, free)] = axes
    terms = np.zeros((4, len(gram)), np.float32)
    terms[DIAGONAL] = 1
    # Below this floor an eigenvalue is float32 rounding noise, which must not be divided by.
    terms[DIAGONAL, free] = np.maximum(sizes, 1e-6 * sizes[-1] + 1e-20)
    terms[FREE, free] = 1
    if pinned is not None:
        terms[PINNED, pinned] = 1
        terms[PULL, free] = -gram[pinned, free] @ axes
    return rotation, terms


def _blocks(part: range) -> list[slice]:
    return [slice(start, min(start + _BLOCK_ROWS, part.stop)) for start in part[::_BLOCK_ROWS]]


def _transform_part(vectors: Array, matrix: Array, part: range) -> None:
    for rows in _blocks(part):
        vectors[rows] = vectors[rows] @ matrix


def _solve_part(
    side: _Side,
    matrix: Array,
    others: Array,
    terms: Array,
    priors: Array,
    alpha: float,
    relaxation: float,
    part: range,
) -> Array:
    """Transform, solve and sum each block while it is in the cache. Gives the Gram and penalty."""
    sums = np.zeros((2, *matrix.shape))
    for rows in _blocks(part):
        block, weights = side.vectors[rows], side.regularization[rows]
        block[:] = block @ matrix
        cells = side.offsets[rows.start : rows.stop + 1], side.indices, side.strengths
        solve_rows(
            block, others, terms, *cells, alpha, weights, priors[rows], _CG_STEPS, relaxation
        )
        sums[0] += block.T @ block
        if not side.is_regularized_evenly:
            weighted = block * np.sqrt(weights)[:, None]
            sums[1] += weighted.T @ weighted
    if side.is_regularized_evenly:
        sums[1] = sums[0] * side.regularization[0]
    return sums
