"""The one loop that trains every network."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recengine.algorithms.networks import NetworkParams, Optimizer
from recengine.arrays import Array
from recengine.errors import TrainingError
from recengine.parallel.pool import Cores

FEWEST_BATCHES = 16
_WEIGHTS_A_BATCH = 1 << 21  # updating these takes less than the rest of a usual batch
_OPTIMIZERS: dict[Optimizer, Callable[..., torch.optim.Optimizer]] = {
    "adam": partial(torch.optim.Adam, fused=True),
    "adagrad": partial(torch.optim.Adagrad, fused=True),
    "sgd": partial(torch.optim.SGD, momentum=0.9, fused=True),
}


@contextmanager
def threads(cores: Cores) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(cores())
    try:
        yield
    finally:
        torch.set_num_threads(before)


def shuffled_batches(count: int, batch_size: int, rng: np.random.Generator) -> list[Array]:
    """The numbers below `count`, cut finely enough that even small data gives many steps."""
    batches = max(FEWEST_BATCHES, math.ceil(count / batch_size))
    return np.array_split(rng.permutation(count), min(batches, count))


def require_finite(values: Tensor) -> None:
    if not values.isfinite().all():
        raise TrainingError("Training diverged. Lower learning_rate.")


class Loop:
    """`weight_decay` times a weight is added to its gradient, except for `intercepts`. The learning
    rate falls to zero over `params.iterations` epochs.

    An update passes over the whole of a table, however few rows a batch has touched. So large
    tables collect the gradients of several batches, or an epoch would cost events times items.
    """

    def __init__(
        self,
        weights: Sequence[Tensor],
        params: NetworkParams,
        cores: Cores,
        weight_decay: float = 0,
        intercepts: Sequence[Tensor] = (),
    ) -> None:
        self._params, self._cores, self._weight_decay = params, cores, weight_decay
        self._all = [*weights, *intercepts]
        tables = [each for each in weights if each.numel() > _WEIGHTS_A_BATCH]
        layers = [each for each in weights if 0 < each.numel() <= _WEIGHTS_A_BATCH]
        optimizer = _OPTIMIZERS[params.optimizer]
        self._tables = optimizer([{"params": tables}])
        self._others = optimizer([{"params": layers}, {"params": intercepts}])
        self._table_size = sum(each.numel() for each in tables)
        self._epochs_done = 0

    def run_epoch(self, batches: Sequence[Any], loss_of: Callable[[Any], Tensor]) -> None:
        """One step for each batch, in order."""
        count = len(batches)
        stride = max(1, min(self._table_size // _WEIGHTS_A_BATCH, count // FEWEST_BATCHES))
        with threads(self._cores):
            for place, batch in enumerate(batches):
                torch.autograd.backward(loss_of(batch))
                progress = (self._epochs_done + place / count) / self._params.iterations
                self._update(self._others, progress, 1)
                if (collected := place % stride + 1) == stride or place == count - 1:
                    self._update(self._tables, progress, collected)
            for weights in self._all:
                # Weights whose squares overflow would give infinite scores.
                require_finite(weights.detach().square().sum())
        self._epochs_done += 1

    def _update(self, optimizer: torch.optim.Optimizer, progress: float, batches: int) -> None:
        # Summed gradients lengthen a step of sgd, but the others normalise them.
        longer = 1 if self._params.optimizer == "sgd" else math.sqrt(batches)
        for group in optimizer.param_groups:
            group["lr"] = self._params.learning_rate * (1 - progress) * longer
        optimizer.param_groups[0]["weight_decay"] = self._weight_decay * batches
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
