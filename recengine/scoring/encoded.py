"""Factor scoring in which an item without likes gets its factors from its content."""

from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np
from scipy.special import expit

from recengine.arrays import Array, aligned_zeros
from recengine.features.matrix import Features
from recengine.kernels.als import PINNED
from recengine.scoring.content import ContentScorer
from recengine.scoring.factors import FactorScorer

Activation: TypeAlias = Literal["relu", "sigmoid"]

_BLOCK_ROWS = 8192


@dataclass(frozen=True, eq=False, kw_only=True)
class EncodedFactorScorer(ContentScorer, FactorScorer):
    """Cold items stay out of `gram`, so adding one changes no other item's score."""

    family = "encoded-factors"

    weights: list[Array]
    intercepts: list[Array]
    """Like `weights`, one for each of the encoder's layers. The last layer is linear."""
    activation: Activation

    def encode(self, features: Features) -> Array:
        """Plain factors."""
        values: Array = features.times(self.weights[0]) + self.intercepts[0]
        for weights, intercepts in zip(self.weights[1:], self.intercepts[1:], strict=True):
            active = np.maximum(values, 0) if self.activation == "relu" else expit(values)
            values = active @ weights + intercepts
        return values

    def describing(self, positions: Array, features: Features, item_count: int) -> Self:
        vectors = aligned_zeros(item_count, self.vectors.shape[1])
        vectors[: len(self.vectors)] = self.vectors
        # With biases, an item's plain vector goes on with a 1 and its own bias, which is unknown.
        pinned = self.basis[self.factors] if self.gram[PINNED].any() else 0
        for start in range(0, len(positions), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            factors = self.encode(features.take(rows))
            vectors[positions[rows]] = factors @ self.basis[: self.factors] + pinned
        known = np.pad(self.known, (0, item_count - len(self.known)))
        known[positions] = features.is_described
        return replace(self, vectors=vectors, known=known)
