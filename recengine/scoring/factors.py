"""Scoring by item vectors, with each user's vector solved from their current history."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from recengine.arrays import Array, unit_rows
from recengine.data.histories import Histories
from recengine.data.pairs import Pairs
from recengine.kernels.als import PINNED, solve_rows
from recengine.scoring.base import Scorer

FOLD_IN_LIKES = 2000
_FOLD_IN_STEPS = 40  # a ceiling: the kernel stops once the solution has settled
_NO_PRIORS = np.empty((0, 0), np.float32)


class Regularization(NamedTuple):
    """A row's lambda is `base + per_like * its number of likes`."""

    base: float
    per_like: float

    def of_rows(self, liked: Pairs) -> Array:
        return (self.base + self.per_like * liked.lengths).astype(np.float32)


@dataclass(frozen=True, eq=False)
class FactorScorer(Scorer):
    """`vectors` are the items' plain vectors times `basis`, the form that the ALS kernel takes.

    A plain vector is the factors, then with biases (bias, 1) for a user and (1, bias) for an item.
    """

    family = "factors"

    vectors: Array
    basis: Array
    gram: Array
    known: Array
    """Which items have a vector that means something."""
    factors: int
    alpha: float
    regularization: Regularization
    score: Literal["dot", "cosine"]
    user_vectors: Array | None = None
    """Plain, as training left them. Scoring does not use them."""

    @cached_property
    def item_factors(self) -> Array:
        factors: Array = self.vectors @ self.basis[: self.factors].T
        return factors

    @property
    def item_biases(self) -> Array:
        if not self.gram[PINNED].any():
            return np.zeros(len(self.vectors), np.float32)
        biases: Array = self.vectors @ self.basis[self.factors + 1]
        return biases

    @cached_property
    def _directions(self) -> Array:
        return unit_rows(self.item_factors)

    @cached_property
    def _unknown(self) -> Array:
        return np.flatnonzero(~self.known)

    def fold_in(self, liked: Pairs) -> Array:
        """The vector that minimises each row's part of the objective, in the stored basis."""
        users = self.gram[PINNED, None].repeat(len(liked), axis=0)
        solve_rows(
            *(users, self.vectors, self.gram, liked.offsets, liked.columns, liked.strengths),
            *(self.alpha, self.regularization.of_rows(liked), _NO_PRIORS, _FOLD_IN_STEPS, 1.0),
        )
        return users

    def usable_likes(self, histories: Histories) -> Pairs:
        liked = histories.liked
        return liked.where(self.known[liked.columns]).latest(FOLD_IN_LIKES)

    def score_items(self, histories: Histories) -> Array:
        liked = self.usable_likes(histories)
        users = self.fold_in(liked)
        if self.score == "cosine":
            scores = unit_rows(users @ self.basis[: self.factors].T) @ self._directions.T
        else:
            scores = users @ self.vectors.T
        return self._without_guesses(scores, liked.lengths == 0)

    def score_similar(self, items: Array) -> Array:
        scores = self._directions[items] @ self._directions.T
        return self._without_guesses(scores, ~self.known[items])

    def _without_guesses(self, scores: Array, clueless_rows: Array) -> Array:
        scores[:, self._unknown] = -np.inf
        scores[clueless_rows] = -np.inf
        return scores

    def without_users(self) -> Self:
        return replace(self, user_vectors=None)
