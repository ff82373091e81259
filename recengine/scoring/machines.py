"""Scoring by factorization machines, whose items were summed up when they were trained."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from recengine.arrays import Array, unit_rows
from recengine.data.histories import Histories
from recengine.features.matrix import divided_rows, row_sums, with_values
from recengine.features.pipeline import Pipeline
from recengine.scoring.base import Scorer
from recengine.scoring.rating_factors import RatingFactorScorer, ridge, runs
from recengine.scoring.vectors import cosines


def embed(features: sp.csr_matrix, vectors: Array, biases: Array) -> tuple[Array, Array]:
    """Each row's summed vector, and its linear and pairwise terms, in time linear in its features.

    The machine's score for a user and an item is both rows' terms plus their vectors' product.
    """
    sums = features @ vectors
    own_squares = with_values(features, features.data**2) @ np.square(vectors).sum(axis=1)
    return sums, features @ biases + (np.square(sums).sum(axis=1) - own_squares) / 2


@dataclass(frozen=True, eq=False, kw_only=True)
class _Machine(Scorer):
    uses_user_properties = True

    user_pipeline: Pipeline | None
    trait_vectors: Array
    """Like `trait_biases`, a row for each feature of the users' properties."""
    trait_biases: Array
    is_described: Array
    """Which items have properties, and so a vector even without events."""

    def _traits(self, histories: Histories) -> tuple[Array, Array]:
        """`embed` of each row's properties."""
        if self.user_pipeline is None or histories.properties is None:
            sums = np.zeros((len(histories), self.trait_vectors.shape[1]), np.float32)
            return sums, np.zeros(len(histories), np.float32)
        features = self.user_pipeline.transform(histories.properties).to_matrix()
        return embed(features, self.trait_vectors, self.trait_biases)


@dataclass(frozen=True, eq=False, kw_only=True)
class RatingMachineScorer(_Machine, RatingFactorScorer):
    """The weights of a user's id are solved for, beside those that their properties have."""

    family = "rating-machine"

    @cached_property
    def is_known(self) -> Array:
        return (self.raters > 0) | self.is_described

    def fold_in(self, rated: Histories) -> Array:
        targets = self._standard(rated.values) - self.biases[rated.items]
        users = np.column_stack(self._traits(rated))
        for user, own in zip(users, runs(rated), strict=True):
            design, traits = self._design[rated.items[own]], np.append(user[:-1], np.float32(0))
            left = targets[own] - design @ user
            weights = ridge(design + traits, left, self._penalties_for(len(design)))
            user[:] += weights
            user[-1] += weights @ traits
        return users


@dataclass(frozen=True, eq=False, kw_only=True)
class RankingMachineScorer(_Machine):
    """A user's features are their properties and their likes, whose strengths have length one."""

    family = "ranking-machine"

    vectors: Array
    biases: Array
    like_vectors: Array
    """What a like of each item adds to a user."""
    is_liked: Array

    @cached_property
    def _is_known(self) -> Array:
        is_known: Array = self.is_liked | self.is_described
        return is_known

    @cached_property
    def _directions(self) -> Array:
        return unit_rows(self.vectors)

    def score_items(self, histories: Histories) -> Array:
        liked = histories.liked
        likes = liked.where(self.is_liked[liked.columns]).to_matrix()
        likes = divided_rows(likes, np.sqrt(row_sums(likes, likes.data**2)))
        users = likes @ self.like_vectors + self._traits(histories)[0]
        scores: Array = users @ self.vectors.T + self.biases
        scores[:, ~self._is_known] = -np.inf
        scores[~users.any(axis=1)] = -np.inf
        return scores

    def score_similar(self, items: Array) -> Array:
        return cosines(self._directions, self._is_known, items)
