"""The one loop that trains every network."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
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
    """`parameters` are tensors, or torch's groups of them. `weight_decay` times a weight is added
    to its gradient. The learning rate falls to zero over `params.iterations` epochs."""

    def __init__(
        self,
        parameters: Iterable[Tensor] | Iterable[dict[str, Any]],
        params: NetworkParams,
        cores: Cores,
        weight_decay: float = 0,
    ) -> None:
        self._params, self._cores = params, cores
        self._optimizer = _OPTIMIZERS[params.optimizer](parameters, weight_decay=weight_decay)
        self._epochs_done = 0

    def run_epoch(self, batches: Sequence[Any], loss_of: Callable[[Any], Tensor]) -> None:
        """One step for each batch, in order."""
        groups, steps = self._optimizer.param_groups, len(batches) * self._params.iterations
        with threads(self._cores):
            for step, batch in enumerate(batches, self._epochs_done * len(batches)):
                for group in groups:
                    group["lr"] = self._params.learning_rate * (1 - step / steps)
                self._optimizer.zero_grad(set_to_none=False)
                torch.autograd.backward(loss_of(batch))
                self._optimizer.step()
            for group in groups:
                for weights in group["params"]:
                    # Weights whose squares overflow would give infinite scores.
                    require_finite(weights.detach().square().sum())
        self._epochs_done += 1
