"""Scoring by CDAE's network, with each user's node fitted to their current likes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import scipy.sparse as sp

from recengine.arrays import Array
from recengine.data.histories import Histories
from recengine.data.pairs import Pairs
from recengine.features.matrix import with_values
from recengine.scoring.base import Scorer
from recengine.scoring.factors import FOLD_IN_LIKES
from recengine.scoring.layers import Layers, sigmoid
from recengine.scoring.vectors import cosines

Loss: TypeAlias = Literal["square", "logistic"]

_NODE_STEPS = 2


def like_matrix(liked: Pairs) -> sp.csr_matrix:
    return with_values(liked.to_matrix(), np.ones(len(liked.columns), np.float32))


@dataclass(frozen=True, eq=False)
class DenoisingScorer(Scorer):
    family = "denoising-autoencoder"

    layers: Layers
    draws: Array
    """How often training drew each item as a negative, for each like. Zero if nobody liked it."""
    loss: Loss
    node_penalty: float | None
    """None if users have no nodes."""

    @cached_property
    def _unknown(self) -> Array:
        return np.flatnonzero(self.draws == 0)

    @cached_property
    def _directions(self) -> Array:
        return self.layers.directions()

    def score_items(self, histories: Histories) -> Array:
        liked = histories.liked
        liked = liked.where(self.draws[liked.columns] > 0).latest(FOLD_IN_LIKES)
        layers, no_side = self.layers, np.empty((len(liked), 0), np.float32)
        sums = layers.sums(like_matrix(liked), no_side)
        if self.node_penalty is not None:
            sums += self.fit_nodes(sums, liked, self.node_penalty)
        scores = layers.outputs(layers.codes(sums, no_side))
        scores[:, self._unknown] = scores[liked.lengths == 0] = -np.inf
        return scores

    def fit_nodes(self, sums: Array, liked: Pairs, penalty: float) -> Array:
        """Gradient steps on each user's expected loss, each as long as its curvature suggests."""
        layers, likes = self.layers, (liked.rows, liked.columns)
        weights = liked.lengths.astype(np.float32)[:, None] * self.draws
        weights[likes] = 1
        if self.loss == "square":
            weights *= 2
        nodes = np.zeros_like(sums)
        for _ in range(_NODE_STEPS):
            hidden = layers.activate(sums + nodes)
            slopes, errors, curvatures = layers.slopes(hidden), layers.outputs(hidden), weights
            if self.loss == "logistic":
                errors = sigmoid(errors)
                curvatures = weights * errors * (1 - errors)
            errors[likes] -= 1
            gradient = (weights * errors) @ layers.weights[-1] * slopes + penalty * nodes
            changes = (gradient * slopes) @ layers.weights[-1].T
            steepness = np.einsum("ij,ij->i", gradient, gradient)
            bend = np.einsum("ij,ij,ij->i", curvatures, changes, changes) + penalty * steepness
            nodes -= gradient * (steepness / np.where(bend > 0, bend, 1))[:, None]
        return nodes

    def score_similar(self, items: Array) -> Array:
        return cosines(self._directions, self.draws > 0, items)
