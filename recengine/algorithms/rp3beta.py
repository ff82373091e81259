"""RP3beta (Paudel et al. 2016): a walk from a user to an item, one of its fans, and another item.

With p the chance of a step, which is in proportion to the like's strength, item i gives item j

    sum over users u of (p(i to u) * p(u to j))^alpha  /  (n(j)^beta * n(i)^gamma)

where n counts an item's fans, and item j keeps only the `neighbours` items that give it most. The
paper has no gamma.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from recengine.algorithms.base import Algorithm, Params, Searched
from recengine.arrays import Array
from recengine.data.dataset import Dataset
from recengine.data.pairs import Pairs
from recengine.neighbours.index import Index
from recengine.neighbours.tables import TableTrainer, table_memory
from recengine.neighbours.weighting import Neighbours
from recengine.parallel.pool import Pool
from recengine.search.ranges import Interval


class Rp3betaParams(Params):
    neighbours: Neighbours = 100
    """How many of the items that give it most each item keeps."""
    alpha: Annotated[float, Field(ge=0, le=3), Searched(Interval(low=0.2, high=1.5))] = 0.5
    """The higher, the less a step through a popular item or a busy user counts."""
    beta: Annotated[float, Field(ge=0, le=2), Searched(Interval(low=0, high=0.9))] = 0.35
    """The higher, the more popular items are held back."""
    gamma: Annotated[float, Field(ge=0, le=2)] = 0
    """The higher, the less it tells that a user likes a popular item."""


def _steps_back(rows: Pairs, columns: Pairs, alpha: float) -> Pairs:
    """The weight of the step from each pair's column to its row. `columns` is `rows` transposed."""
    totals = columns.sums(columns.strengths).astype(np.float32)
    return rows.with_strengths((rows.strengths / totals.take(rows.columns)) ** alpha)


def _dividing_by(divisors: Array) -> Array:
    return np.column_stack([divisors, np.zeros_like(divisors)]).astype(np.float32)


class Rp3betaTrainer(TableTrainer):
    def __init__(self, data: Dataset, params: Rp3betaParams, pool: Pool, seed: int) -> None:
        liked = data.histories.liked
        fans = liked.transposed
        first, second = (
            _steps_back(liked, fans, params.alpha),
            _steps_back(fans, liked, params.alpha),
        )
        index = Index(first, _dividing_by(fans.lengths**params.gamma), 0, params.neighbours)
        super().__init__(second, _dividing_by(fans.lengths**params.beta), index, pool)


RP3BETA = Algorithm(
    name="rp3beta",
    summary="A short random walk over who likes what, with popular items held back.",
    params=Rp3betaParams,
    trainer=Rp3betaTrainer,
    memory=lambda data, params: table_memory(data, params.neighbours),
)
