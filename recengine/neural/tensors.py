"""From arrays to tensors on the training device.

All randomness comes from a NumPy generator, so torch's global state is neither used nor changed,
and a seed means the same on every device.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recengine.arrays import Array

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def tensor(array: Array) -> Tensor:
    return torch.from_numpy(array).to(DEVICE)


def parameter(values: Array) -> Tensor:
    """A float32 copy to train, with a gradient that is kept from step to step."""
    trained = tensor(values.astype(np.float32)).requires_grad_()
    trained.grad = torch.zeros_like(trained)
    return trained


def random_parameter(rng: np.random.Generator, deviation: float, *shape: int) -> Tensor:
    return parameter(deviation * rng.standard_normal(shape, np.float32))


def rows_of(weights: Tensor, rows: Array) -> Tensor:
    """Their gradient is added into the kept one, which saves allocating a whole matrix a step."""
    return functional.embedding(tensor(rows), weights, sparse=True)


def dropped(values: Tensor, share: float, rng: np.random.Generator) -> Tensor:
    """What is left is scaled up, so that the same weights fit values with nothing dropped."""
    if not share:
        return values
    kept = rng.random(tuple(values.shape), np.float32) >= share
    return values * tensor(kept / np.float32(1 - share))
