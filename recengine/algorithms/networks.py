"""What the algorithms that train a torch network share, short of importing torch."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from recengine.algorithms.base import Params
from recengine.errors import TrainingError

Optimizer: TypeAlias = Literal["adam", "adagrad", "sgd"]

# Each weight has a gradient and up to two running means beside it.
_BYTES_A_WEIGHT = 4 * 4
_TORCH_BYTES = 200_000_000


def torch_memory(weights: int) -> int:
    """What training this many weights takes, with torch itself if it is yet to be loaded."""
    return _BYTES_A_WEIGHT * weights + (0 if "torch" in sys.modules else _TORCH_BYTES)


def rate_by_optimizer(**rates: float) -> Any:
    """The field `learning_rate`, with a default for each optimizer."""
    return Field(gt=0, le=100, default_factory=lambda chosen: rates[chosen["optimizer"]])


class NetworkParams(Params):
    """What the training loop reads. A model redeclares those whose defaults do not suit it."""

    optimizer: Optimizer = "adam"
    """`sgd` has a momentum of 0.9."""
    learning_rate: Annotated[float, rate_by_optimizer(adam=0.005, adagrad=0.05, sgd=0.1)]
    """By default 0.005 for `adam`, 0.05 for `adagrad` and 0.1 for `sgd`. It falls to zero over the
    training."""
    batch_size: Annotated[int, Field(ge=1, le=65_536)] = 1024
    """At most; small data is cut into smaller batches."""
    iterations: Annotated[int, Field(ge=1, le=10_000)] = 10
    """Epochs."""


@contextmanager
def needing_torch(algorithm: str) -> Iterator[None]:
    """Surrounds an import from `recengine.neural`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise TrainingError(
            f"Training {algorithm} needs {error.name}. "
            "Install the extra: pip install 'recengine[torch]'."
        ) from None
