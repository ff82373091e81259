"""Scoring by neighbours: those of the items that a user likes, or those of the user."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recengine.arrays import Array
from recengine.data.histories import Histories
from recengine.data.pairs import Pairs
from recengine.data.properties import Properties
from recengine.features.pipeline import Pipeline
from recengine.kernels.similarity import add_products, keep_positive
from recengine.neighbours.index import Index, product, scales_of
from recengine.neighbours.weighting import Weighting
from recengine.scoring.base import Scorer
from recengine.scoring.cooccurrence import CooccurrenceScorer
from recengine.scoring.factors import FOLD_IN_LIKES

_OWN_NEIGHBOUR_WEIGHT = np.float32(1e-3)


def _opinions(votes: Array) -> Array:
    """Overwrites `votes`."""
    keep_positive(votes)
    return votes


@dataclass(frozen=True, eq=False)
class ItemNeighbourScorer(Scorer):
    """An item scores the summed weights of those of its neighbours that the user likes.

    A niche item may be nobody's neighbour, so a liked item's own neighbours score a little too.
    """

    family = "item-neighbours"

    neighbours: Pairs
    neighbour_of: Pairs
    """`neighbours`, transposed."""

    def score_items(self, histories: Histories) -> Array:
        likes = histories.liked.latest(FOLD_IN_LIKES)
        votes = product(likes, self.neighbour_of)
        faint = likes.with_strengths(_OWN_NEIGHBOUR_WEIGHT * likes.strengths)
        add_products(*faint.arrays, *self.neighbours.arrays, votes)
        return _opinions(votes)

    def score_similar(self, items: Array) -> Array:
        return _opinions(self.neighbours.take(items).to_matrix().toarray())


@dataclass(frozen=True, eq=False)
class PeerScorer(Scorer):
    """An item scores the summed similarity of the most similar training users who like it.

    Those users are the model, so `without_users` keeps them: without ids, and in a shuffled order.
    """

    likes: Pairs
    index: Index

    @abstractmethod
    def describe(self, histories: Histories) -> tuple[Pairs, Array]:
        """Rows like those in the index, and their scales."""

    def score_items(self, histories: Histories) -> Array:
        return _opinions(product(self.index.nearest(*self.describe(histories)), self.likes))

    @cached_property
    def _cooccurrence(self) -> CooccurrenceScorer:
        return CooccurrenceScorer.of(self.likes)

    def score_similar(self, items: Array) -> Array:
        return self._cooccurrence.score_similar(items)


def shuffled_users(histories: Histories, seed: int) -> Array:
    """The rows that like something."""
    return np.random.default_rng(seed).permutation(np.flatnonzero(histories.liked.lengths))


@dataclass(frozen=True, eq=False)
class UserNeighbourScorer(PeerScorer):
    family = "user-neighbours"

    weighting: Weighting
    centred: bool

    def describe(self, histories: Histories) -> tuple[Pairs, Array]:
        rows = self.weighting.of_rows(histories.liked.latest(FOLD_IN_LIKES))
        return rows, scales_of(rows, self.centred)


@dataclass(frozen=True, eq=False)
class DemographicScorer(PeerScorer):
    family = "demographic"
    uses_user_properties = True

    pipeline: Pipeline

    def describe(self, histories: Histories) -> tuple[Pairs, Array]:
        properties = histories.properties or Properties.empty(len(histories))
        rows = Pairs.from_matrix(self.pipeline.transform(properties).to_matrix())
        return rows, scales_of(rows)
