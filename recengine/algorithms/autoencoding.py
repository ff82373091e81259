"""What the autoencoders of a user's or an item's row share."""

from typing import Annotated, NamedTuple

import scipy.sparse as sp
from pydantic import Field

from recengine.algorithms.base import Searched
from recengine.algorithms.networks import NetworkParams, torch_memory
from recengine.arrays import Array
from recengine.data.dataset import Dataset
from recengine.scoring.layers import Squashing
from recengine.search.ranges import Interval


class AutoencoderParams(NetworkParams):
    hidden_size: Annotated[
        int, Field(ge=1, le=4096), Searched(Interval(low=32, high=512, log=True, integer=True))
    ] = 256
    """Units in each hidden layer."""
    depth: Annotated[int, Field(ge=1, le=8)] = 1
    """Hidden layers."""
    activation: Squashing = "sigmoid"
    """Of the hidden layers."""
    regularization: Annotated[float, Field(ge=0, le=1e6)] = 50
    """lambda, beside the loss summed over all cells."""


class Lesson(NamedTuple):
    """What a batch of rows shows the network, and what it should answer."""

    inputs: sp.csr_matrix
    targets: sp.csr_matrix
    """Only its stored cells count, zeros included."""
    weights: Array
    """One for each of those cells."""


def network_memory(data: Dataset, params: AutoencoderParams, width: int, side_size: int = 0) -> int:
    size = params.hidden_size + side_size
    weights = (2 * width + params.depth * size) * size
    activations = (len(data.users) + len(data.items)) * size
    return torch_memory(weights + activations) + 40 * data.event_count
