"""What scorers share that have a vector for each item."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recengine.arrays import Array, unit_rows
from recengine.scoring.base import Scorer


def cosines(directions: Array, known: Array, items: Array) -> Array:
    """Of these items with all the others, among those that are known."""
    products = directions[items] @ directions.T
    return np.where(known[items, None] & known, products, np.float32(-np.inf))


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
        return cosines(self._directions, self.known, items)
