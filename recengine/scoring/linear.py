"""Scoring by a dense matrix of weights between items."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recengine.arrays import Array
from recengine.data.histories import Histories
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

    def score_items(self, histories: Histories) -> Array:
        liked = histories.liked.among(self.known).latest(FOLD_IN_LIKES)
        return self._for_all_items(liked.to_matrix() @ self.weights, liked.lengths == 0)

    def score_similar(self, items: Array) -> Array:
        return self._for_all_items(self.weights[self._places[items]], ~self.known[items])

    def _for_all_items(self, of_known: Array, clueless_rows: Array) -> Array:
        scores = np.where(self.known, of_known.take(self._places, axis=1), np.float32(-np.inf))
        scores[clueless_rows] = -np.inf
        return scores
