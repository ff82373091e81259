"""A trained autoencoder of sparse rows, without torch."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp

from recengine.arrays import Array, unit_rows

Squashing: TypeAlias = Literal["sigmoid", "tanh"]


class Layers(NamedTuple):
    encoder: Array
    """A row for each input."""
    weights: list[Array]
    """The first hidden layer's for the side information, each further one's for the layer before
    and the side information, and last a row for each output."""
    intercepts: list[Array]
    activation: Squashing

    def sums(self, inputs: sp.csr_matrix, side: Array) -> Array:
        """What enters the first hidden layer."""
        sums: Array = inputs @ self.encoder + side @ self.weights[0] + self.intercepts[0]
        return sums

    def codes(self, sums: Array, side: Array) -> Array:
        """The last hidden layer, followed by the side information."""
        codes = np.hstack([self.activate(sums), side])
        for weights, intercepts in zip(self.weights[1:-1], self.intercepts[1:-1], strict=True):
            codes = np.hstack([self.activate(codes @ weights + intercepts), side])
        return codes

    def outputs(self, codes: Array) -> Array:
        outputs: Array = codes @ self.weights[-1].T
        outputs += self.intercepts[-1]
        return outputs

    def activate(self, sums: Array) -> Array:
        active: Array = np.tanh(sums) if self.activation == "tanh" else sigmoid(sums)
        return active

    def slopes(self, active: Array) -> Array:
        """The activation's derivative, from its values."""
        slopes: Array = 1 - active**2 if self.activation == "tanh" else active * (1 - active)
        return slopes

    def directions(self) -> Array:
        """A unit vector for each output, whose dot products say which outputs rise together."""
        return unit_rows(self.weights[-1] - self.weights[-1].mean(axis=0))


def sigmoid(values: Array) -> Array:
    """Several times quicker than SciPy's `expit`, since NumPy's tanh is vectorised."""
    chances: Array = 0.5 + 0.5 * np.tanh(0.5 * values)
    return chances
