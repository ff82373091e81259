"""The same scores for everyone."""

from dataclasses import dataclass

import numpy as np

from recengine.arrays import Array
from recengine.data.histories import Histories
from recengine.scoring.base import Scorer


@dataclass(frozen=True, eq=False)
class PopularityScorer(Scorer):
    family = "popularity"

    shares: Array

    def score_items(self, histories: Histories) -> Array:
        return np.tile(self.shares, (len(histories), 1))

    def score_similar(self, items: Array) -> Array:
        return np.tile(self.shares, (len(items), 1))
