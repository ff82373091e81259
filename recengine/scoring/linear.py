"""Scoring by a dense matrix of weights between items."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recengine.arrays import Array
from recengine.data.histories import Histories
from recengine.data.pairs import Pairs
from recengine.kernels.linear import sum_rows
from recengine.scoring.base import Scorer
from recengine.scoring.factors import FOLD_IN_LIKES


@dataclass(frozen=True, eq=False)
class LinearScorer(Scorer):
    family = "linear"

    known: Array
    """Marks the items that `weights` has a row and a column for."""
    weights: Array
    """Row i holds what a like of the i-th known item adds to the score of each."""

    @cached_property
    def _places(self) -> Array:
        return np.cumsum(self.known, dtype=np.int32) - 1

    @cached_property
    def _known_items(self) -> Array:
        return np.flatnonzero(self.known).astype(np.int32)

    def score_items(self, histories: Histories) -> Array:
        liked = histories.liked
        return self._summed(liked.where(self.known[liked.columns]).latest(FOLD_IN_LIKES))

    def score_similar(self, items: Array) -> Array:
        ones = np.ones(len(items), np.float32)
        alone = Pairs(np.arange(len(items) + 1), items, ones, len(self.known))
        return self._summed(alone.where(self.known[items]))

    def _summed(self, liked: Pairs) -> Array:
        scores = np.full((len(liked), len(self.known)), -np.inf, np.float32)
        cells = liked.offsets, self._places[liked.columns], liked.strengths
        sum_rows(*cells, self.weights, self._known_items, scores)
        return scores
