"""The autoencoder of sparse rows that autorec, cfn and cdae train, each with its own noise and loss."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn import functional

from recengine.arrays import Array
from recengine.neural.cells import inputs_times, outputs_at
from recengine.neural.loop import Loop, shuffled_batches
from recengine.neural.tensors import parameter, random_parameter, rows_of, tensor
from recengine.parallel.pool import Cores
from recengine.scoring.layers import Layers

if TYPE_CHECKING:
    from recengine.algorithms.autoencoding import AutoencoderParams, Lesson

_FIRST_DEVIATION = 0.01
_ACTIVATIONS = {"sigmoid": torch.sigmoid, "tanh": torch.tanh}
_LOSSES: dict[str, Callable[..., Tensor]] = {
    "square": functional.mse_loss,
    "logistic": functional.binary_cross_entropy_with_logits,
}


class _Dense(NamedTuple):
    weights: Tensor
    intercepts: Tensor


class CollaborativeNetwork:
    """Minimises the weighted loss of all rows' cells, plus `regularization` / 2 |weights|^2.

    `side` has a row, perhaps of no columns, for each row of `matrix`, and enters every layer. With
    `nodes`, each row also has a vector of its own, which is added to the first hidden layer.
    """

    def __init__(
        self,
        matrix: sp.csr_matrix,
        side: Array,
        params: "AutoencoderParams",
        cores: Cores,
        rng: np.random.Generator,
        *,
        loss: Literal["square", "logistic"] = "square",
        nodes: bool = False,
        first_output: Array | float = 0,
    ) -> None:
        self._side, self._params, self._rng, self._loss = side, params, rng, _LOSSES[loss]
        self._rows = np.flatnonzero(np.diff(matrix.indptr))
        width, size, extra = matrix.shape[1], params.hidden_size, side.shape[1]
        self._encoder = random_parameter(rng, _FIRST_DEVIATION, width, size)
        # The first of these takes only the side information, beside the encoder's sum.
        self._hidden = [
            _Dense(random_parameter(rng, deviation, inputs, size), parameter(np.zeros(size)))
            for inputs, deviation in [(extra, _FIRST_DEVIATION)]
            + [(size + extra, size**-0.5)] * (params.depth - 1)
        ]
        self._decoder = _Dense(
            random_parameter(rng, _FIRST_DEVIATION, width, size + extra),
            parameter(np.zeros(width) + first_output),
        )
        self._nodes = parameter(np.zeros((len(side), size))) if nodes else None

        dense = [*self._hidden, self._decoder]
        weights = [self._encoder, *(layer.weights for layer in dense)]
        weights += [] if self._nodes is None else [self._nodes]
        self._cells_a_row = matrix.nnz / len(self._rows)
        decay, intercepts = params.regularization / matrix.nnz, [each.intercepts for each in dense]
        self._loop = Loop(weights, params, cores, decay, intercepts)

    def train_epoch(self, lesson_of: Callable[[Array], "Lesson"]) -> None:
        def loss_of(places: Array) -> Tensor:
            rows = self._rows[places]
            inputs, targets, weights = lesson_of(rows)
            outputs = self.outputs(rows, inputs, targets)
            losses: Tensor = self._loss(outputs, tensor(targets.data), reduction="none")
            return losses.dot(tensor(weights)).div(len(rows) * self._cells_a_row)

        batches = shuffled_batches(len(self._rows), self._params.batch_size, self._rng)
        self._loop.run_epoch(batches, loss_of)

    def outputs(self, rows: Array, inputs: sp.csr_matrix, cells: sp.csr_matrix) -> Tensor:
        """At the stored `cells`. Both matrices have a row for each of `rows`."""
        side, activate = tensor(self._side[rows]), _ACTIVATIONS[self._params.activation]
        first, *inner = self._hidden
        sums = inputs_times(inputs, self._encoder) + side @ first.weights + first.intercepts
        if self._nodes is not None:
            sums = sums + rows_of(self._nodes, rows)
        hidden = torch.cat([activate(sums), side], 1)
        for weights, intercepts in inner:
            hidden = torch.cat([activate(torch.addmm(intercepts, hidden, weights)), side], 1)
        weights, intercepts = self._decoder
        return outputs_at(cells, hidden, weights) + intercepts.index_select(
            0, tensor(cells.indices)
        )

    def export(self) -> Layers:
        dense = [*self._hidden, self._decoder]
        return Layers(
            encoder=self._encoder.numpy(force=True),
            weights=[layer.weights.numpy(force=True) for layer in dense],
            intercepts=[layer.intercepts.numpy(force=True) for layer in dense],
            activation=self._params.activation,
        )
