"""The network's half of CDL: learning to give each item's factors from its features."""

import math
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from recengine.arrays import Array
from recengine.features.matrix import Features
from recengine.neural.autoencoder import Autoencoder
from recengine.neural.loop import Loop, require_finite, shuffled_batches, threads
from recengine.neural.tensors import tensor
from recengine.parallel.pool import Cores

if TYPE_CHECKING:
    from recengine.algorithms.cdl import CdlParams

_ENCODED_AT_ONCE = 8192


class FactorNetwork:
    """It works on factors scaled to a mean square length of one, whatever their size in ALS.

    Only the items that are `liked` have factors to learn from; all are reconstructed.
    """

    def __init__(
        self,
        features: Features,
        factors: Array,
        liked: Array,
        params: "CdlParams",
        cores: Cores,
        seed: int,
    ) -> None:
        self._features, self._liked, self._params = features, liked, params
        self._cores = cores
        self._rng = np.random.default_rng(seed)
        self._scale = math.sqrt(np.vdot(factors, factors) / liked.sum()) or 1
        sizes = [features.width, *[params.hidden_size] * params.depth, params.factors]
        with threads(cores):
            self._autoencoder = Autoencoder(features, sizes, params.activation, self._rng)

        parameters = self._autoencoder.parameters(with_decoder=params.reconstruction_weight > 0)
        decay = 2 * params.weight_decay / len(features)
        self._loop = Loop(parameters, params, cores, decay)

    def train_epoch(self, factors: Array) -> None:
        batches = shuffled_batches(len(self._features), self._params.batch_size, self._rng)
        self._loop.run_epoch(batches, lambda rows: self._loss(rows, factors[rows] / self._scale))

    def _loss(self, rows: Array, targets: Array) -> Tensor:
        params, network = self._params, self._autoencoder
        batch = self._features.take(rows)
        codes = network.encode(batch, params.masking, params.dropout)
        misses = codes - tensor(targets)
        losses = misses.square().sum(1) * tensor(self._liked[rows])
        if params.reconstruction_weight:
            errors = network.reconstruction_errors(codes, batch, params.dropout)
            losses = losses + params.reconstruction_weight * errors
        return losses.mean()

    def predict(self) -> Array:
        """Every item's factors, from its unmasked features."""
        factors = np.empty((len(self._features), self._params.factors), np.float32)
        with torch.no_grad(), threads(self._cores):
            for start in range(0, len(factors), _ENCODED_AT_ONCE):
                rows = slice(start, start + _ENCODED_AT_ONCE)
                codes = self._autoencoder.encode(self._features.take(rows))
                factors[rows] = self._scale * codes.numpy(force=True)
            require_finite(torch.from_numpy(factors))
        return factors

    def export(self) -> tuple[list[Array], list[Array]]:
        """The encoder's weights and intercepts, with the scale folded into its last layer."""
        layers = [[part.numpy(force=True) for part in layer] for layer in self._autoencoder.encoder]
        layers[-1] = [self._scale * part for part in layers[-1]]
        return [weights for weights, _ in layers], [intercepts for _, intercepts in layers]
