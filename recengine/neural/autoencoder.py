"""CDL's stacked denoising autoencoder, whose cost follows the tokens present and not all there are.

The first layer sums the rows of an item's tokens. The last one reconstructs a sample of the columns
in each batch, weighted so that the loss is an unbiased estimate of the whole squared error.
"""

import itertools
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recengine.features.matrix import Features
from recengine.neural.tensors import dropped, parameter, random_parameter, rows_of, tensor
from recengine.scoring.encoded import Activation

_SAMPLED_COLUMNS = 256
# Whatever a rare token's weights start with, they keep as noise, so they start near zero.
_FIRST_DEVIATION = 0.003
# With every unit switched on, the network starts as a linear map, which needs the least data.
_HIDDEN_INTERCEPT = 0.1


class Layer(NamedTuple):
    weights: Tensor
    intercepts: Tensor


class Autoencoder:
    """`sizes` runs from the features' width to the code's; the decoder mirrors it."""

    def __init__(
        self, features: Features, sizes: list[int], activation: Activation, rng: np.random.Generator
    ) -> None:
        self._rng = rng
        self._activate = torch.relu if activation == "relu" else torch.sigmoid
        first, *inner = itertools.pairwise(sizes)
        self.encoder = [self._layer(*first, _FIRST_DEVIATION)]
        self.encoder += [self._layer(inputs, outputs, inputs**-0.5) for inputs, outputs in inner]
        self._decoder = [
            self._layer(inputs, outputs, inputs**-0.5) for outputs, inputs in inner[::-1]
        ]
        for hidden in (*self.encoder[:-1], *self._decoder):
            torch.nn.init.constant_(hidden.intercepts, _HIDDEN_INTERCEPT)
        # A row for each column of the features, so that a sample of them is quick to gather.
        self._output = Layer(parameter(np.zeros(first)), parameter(np.zeros(first[0])))
        squares = features.column_squares()
        self._chances = squares / squares.sum()

    def parameters(self, with_decoder: bool = True) -> list[Tensor]:
        decoder = [*self._decoder, self._output] if with_decoder else []
        return [*itertools.chain(*self.encoder, *decoder)]

    def encode(self, batch: Features, masking: float = 0, dropout: float = 0) -> Tensor:
        (weights, intercepts), *inner = self.encoder
        tokens = batch.tokens
        present, places = np.unique(tokens.indices, return_inverse=True)
        values = intercepts + functional.embedding_bag(
            tensor(places),
            rows_of(weights, present),
            tensor(tokens.indptr[:-1].astype(places.dtype)),
            mode="sum",
            per_sample_weights=self._dropped(tensor(tokens.data), masking),
        )
        if batch.dense.size:
            dense_weights = rows_of(weights, np.arange(tokens.shape[1], batch.width))
            values = values + self._dropped(tensor(batch.dense), masking) @ dense_weights
        for weights, intercepts in inner:
            values = torch.addmm(
                intercepts, self._dropped(self._activate(values), dropout), weights
            )
        return values

    def reconstruction_errors(self, codes: Tensor, batch: Features, dropout: float = 0) -> Tensor:
        """For each row, an estimate of the squared distance from its decoded code to its features."""
        values = codes
        for weights, intercepts in self._decoder:
            values = self._dropped(
                self._activate(torch.addmm(intercepts, values, weights)), dropout
            )
        drawn = self._rng.choice(len(self._chances), _SAMPLED_COLUMNS, p=self._chances)
        columns, times = np.unique(drawn, return_counts=True)
        stands_for = (times / (_SAMPLED_COLUMNS * self._chances[columns])).astype(np.float32)
        weights = rows_of(self._output.weights, columns)
        intercepts = self._output.intercepts[tensor(columns)]
        errors = functional.linear(values, weights, intercepts) - tensor(batch.columns(columns))
        return errors.square() @ tensor(stands_for)

    def _dropped(self, values: Tensor, share: float) -> Tensor:
        return dropped(values, share, self._rng)

    def _layer(self, inputs: int, outputs: int, deviation: float) -> Layer:
        weights = random_parameter(self._rng, deviation, inputs, outputs)
        return Layer(weights, parameter(np.zeros(outputs)))
