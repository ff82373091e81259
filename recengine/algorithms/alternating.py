"""The alternation of ALS: the changes of basis between its half-steps.

Both sides have the same columns: the factors, then with biases two more, which are (bias, 1) for a
user and (1, bias) for an item, then zeros up to a whole number of vectors. A score is then always a
plain dot product, which survives any rotation that both sides share.
"""

from typing import Literal

import numpy as np
import scipy.linalg

from recengine.algorithms.als_sides import HalfStep, Side
from recengine.algorithms.als_start import start_items
from recengine.arrays import Array, aligned_zeros
from recengine.data.pairs import Pairs
from recengine.errors import TrainingError
from recengine.kernels.als import DIAGONAL, FREE, PINNED, PULL
from recengine.kernels.simd import LANES
from recengine.parallel.pool import Pool
from recengine.scoring.factors import FactorScorer, Regularization

# Overshooting each solution a little saves about a third of the iterations.
_RELAXATION = 1.3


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
        self._users = Side.create(liked, width, user_regularization, user_pin, pool)
        self._items = Side.create(liked.transposed, width, item_regularization, item_pin, pool)
        self._half_steps, self._iterations = 0, iterations
        start_items(self._users, self._items, factors, pool, seed)

        # The stored vectors are the plain ones times `_basis`. In that basis, `_gram` belongs to
        # the side solved last, and `_penalties` are each side's Gram matrix, weighted by lambda.
        self._basis = np.eye(width)
        self._penalties: dict[Side, Array] = {}
        self._gram = self._items.gram(pool)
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
        weights[:] = pull * weights[self._items.likes > 0].mean()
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
        rotation, terms = diagonalise(self._gram, self._used, self._users.pinned)
        vectors = aligned_zeros(*self._items.vectors.shape)
        np.matmul(self._items.vectors, rotation.astype(np.float32), out=vectors)
        return FactorScorer(
            vectors=vectors,
            basis=rotation.astype(np.float32),
            gram=terms,
            known=self._items.likes > 0,
            factors=self._factors,
            alpha=self._alpha,
            regularization=self._user_regularization,
            score=score,
            user_vectors=self._users.vectors[:, : self._used],
        )

    def _solve(self, side: Side, other: Side, priors: Array | None = None) -> None:
        for_side = for_other = self._basis.T
        if side in self._penalties and not len(self._priors):
            for_side, for_other = self._balance(side, other)
        gram = for_other.T @ self._gram @ for_other
        rotation, terms = diagonalise(gram, self._used, side.pinned)
        self._basis = rotation if self._has_plain_basis else np.eye(self._width)
        self._transform(other, for_other @ rotation)
        if priors is not None:
            np.matmul(priors, rotation[: self._factors].astype(np.float32), out=self._priors)

        step = HalfStep(
            turn=(for_side @ rotation).astype(np.float32) if self._half_steps else None,
            others=other.vectors,
            terms=terms,
            priors=self._priors if priors is not None else self._priors[:0],
            alpha=self._alpha,
            relaxation=_RELAXATION if 2 <= self._half_steps < 2 * self._iterations - 1 else 1.0,
            sums_penalty=self._ends_in_balancing(self._half_steps // 2 + 1),
        )
        self._gram, *penalty = side.solve(step, self._pool)
        if penalty:
            self._penalties[side] = penalty[0]
        self._half_steps += 1
        if not np.isfinite(self._gram).all():
            raise TrainingError("Training diverged. Raise regularization, or lower alpha.")

    def _ends_in_balancing(self, iteration: int) -> bool:
        """The sides drift apart ever more slowly, so iterations 1, 2, 4, 8 and so on do."""
        return iteration.bit_count() == 1 and iteration < self._iterations

    def _balance(self, side: Side, other: Side) -> tuple[Array, Array]:
        """For each side, a map back to the plain basis that also evens out the two sides' sizes.

        Multiplying one side by a matrix and the other by its inverse transpose keeps every score.
        This picks the matrix with the least regularisation cost, which plain ALS takes dozens of
        iterations to approach.
        """
        penalties = self._penalties.pop(side), self._penalties.pop(other)
        factors, plain = self._factors, self._basis[: self._factors]
        # The ridge keeps unused directions still, when there are more factors than the data has.
        ridge = np.eye(factors) * (1e-5 * sum(map(np.trace, penalties)) + 1e-30)
        mine, theirs = (plain @ penalty @ plain.T + ridge for penalty in penalties)
        root = np.linalg.cholesky(mine)
        sizes, axes = np.linalg.eigh(root.T @ theirs @ root)
        scales = sizes**0.25
        inverse_axes = scipy.linalg.solve_triangular(root, axes, trans="T", lower=True)
        for_side, for_other = self._basis.T.copy(), self._basis.T.copy()
        for_side[:, :factors] = plain.T @ (inverse_axes * scales)
        for_other[:, :factors] = plain.T @ (root @ axes / scales)
        return for_side, for_other

    def _transform(self, side: Side, matrix: Array) -> None:
        side.transform(matrix, self._pool)
        if side in self._penalties:
            self._penalties[side] = matrix.T @ self._penalties[side] @ matrix

    def _turn_to_plain_basis(self) -> None:
        for side in (self._users, self._items):
            self._transform(side, self._basis.T)
        self._gram = self._basis @ self._gram @ self._basis.T
        self._basis = np.eye(self._width)


def diagonalise(gram: Array, used: int, pinned: int | None) -> tuple[Array, Array]:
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
