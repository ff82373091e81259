"""Scoring by how much an item's features resemble those of the items that a user likes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recengine.arrays import Array
from recengine.data.histories import Histories
from recengine.features.matrix import Features
from recengine.scoring.content import ContentScorer
from recengine.scoring.factors import FOLD_IN_LIKES


@dataclass(frozen=True, eq=False, kw_only=True)
class ProfileScorer(ContentScorer):
    family = "profiles"

    features: Features
    """Each row has length one, or is empty."""

    def score_items(self, histories: Histories) -> Array:
        likes = histories.liked.latest(FOLD_IN_LIKES).to_matrix()
        tokens, dense = likes @ self.features.tokens, likes @ self.features.dense
        return self._cosines(Features(tokens, dense).unit_rows())

    def score_similar(self, items: Array) -> Array:
        return self._cosines(self.features.take(items))

    def _cosines(self, profiles: Features) -> Array:
        columns = np.concatenate([profiles.tokens.T.toarray(order="C"), profiles.dense.T])
        scores = np.ascontiguousarray(self.features.times(columns).T)
        scores[scores == 0] = -np.inf  # nothing in common is no evidence
        return scores

    def describing(self, positions: Array, features: Features, item_count: int) -> Self:
        rows = np.arange(item_count)
        rows[positions] = len(self.features) + np.arange(len(positions))
        return replace(self, features=self.features.followed_by(features.unit_rows()).take(rows))
