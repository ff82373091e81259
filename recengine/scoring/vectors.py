"""What scorers share whose network ends in a vector and a bias for each item."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recengine.arrays import Array, unit_rows
from recengine.scoring.base import Scorer


@dataclass(frozen=True, eq=False)
class VectorScorer(Scorer):
    vectors: Array
    biases: Array
    """-inf for an item that the network never learnt."""

    @cached_property
    def known(self) -> Array:
        known: Array = np.isfinite(self.biases)
        return known

    @cached_property
    def _directions(self) -> Array:
        return unit_rows(self.vectors)

    def score_similar(self, items: Array) -> Array:
        scores = self._directions[items] @ self._directions.T
        return np.where(self.known[items, None] & self.known, scores, -np.inf)
