"""What scorers that know their items' content have in common."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recengine.arrays import Array
from recengine.data.properties import Properties
from recengine.features.matrix import Features
from recengine.features.pipeline import Pipeline
from recengine.scoring.base import Scorer


@dataclass(frozen=True, eq=False, kw_only=True)
class ContentScorer(Scorer):
    uses_content = True

    pipeline: Pipeline
    is_cold: Array
    """Which items nobody liked in training."""

    def with_items(self, positions: Array, properties: Properties, item_count: int) -> Self:
        """Grown to `item_count`, with the new and cold items among `positions` described anew."""
        is_cold = np.pad(self.is_cold, (0, item_count - len(self.is_cold)), constant_values=True)
        rows = np.flatnonzero(is_cold[positions])
        if not len(rows):
            return self
        features = self.pipeline.transform(properties.take(rows))
        return replace(self.describing(positions[rows], features, item_count), is_cold=is_cold)

    @abstractmethod
    def describing(self, positions: Array, features: Features, item_count: int) -> Self:
        """With these features for the items at `positions`, which include every added one."""
