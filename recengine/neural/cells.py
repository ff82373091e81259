"""A network's first and last layers, at a cost that follows a batch's cells and not its width.

Their gradients are added straight into the kept ones, which saves allocating a matrix a step.
"""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from recengine.features.matrix import with_values
from recengine.neural.tensors import tensor

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta", UserWarning, __name__)


def inputs_times(inputs: sp.csr_matrix, weights: Tensor) -> Tensor:
    product: Tensor = _Inputs.apply(weights, inputs)  # type: ignore[no-untyped-call]
    return product


def outputs_at(cells: sp.csr_matrix, hidden: Tensor, weights: Tensor) -> Tensor:
    """`hidden @ weights.T` at the stored cells, in their order."""
    outputs: Tensor = _Outputs.apply(hidden, weights, cells)  # type: ignore[no-untyped-call]
    return outputs


def _sparse(matrix: sp.csr_matrix, values: Tensor | None = None) -> Tensor:
    values = tensor(matrix.data) if values is None else values
    places = tensor(matrix.indptr), tensor(matrix.indices)
    return torch.sparse_csr_tensor(*places, values, matrix.shape, check_invariants=False)


class _Inputs(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weights: Tensor, inputs: sp.csr_matrix) -> Tensor:
        context.kept = weights, inputs
        return _sparse(inputs) @ weights

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, None]:
        weights, inputs = context.kept
        weights.grad.addmm_(_sparse(inputs.T.tocsr()), gradient)
        return None, None


class _Outputs(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, hidden: Tensor, weights: Tensor, cells: sp.csr_matrix) -> Tensor:
        context.kept = hidden, weights, cells
        outputs: Tensor = torch.sparse.sampled_addmm(_sparse(cells), hidden, weights.T, beta=0)
        return outputs.values()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        hidden, weights, cells = context.kept
        gradient = gradient.contiguous()
        by_column = with_values(cells, np.arange(cells.nnz)).T.tocsr()
        weights.grad.addmm_(_sparse(by_column, gradient[tensor(by_column.data)]), hidden)
        return _sparse(cells, gradient) @ weights, None, None
