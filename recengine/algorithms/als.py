"""Weighted matrix factorisation by alternating least squares.

Hu, Koren and Volinsky 2008; Drdak 2018, sections 2.1.1 and 2.1.3. With s the predicted score of a
cell, it minimises

    sum over liked cells of (1 + alpha * strength)(1 - s)^2  +  sum over the other cells of s^2
        +  sum over users and items of lambda |factors and bias|^2

Unlike the thesis's Algorithm 2, biases count in the missing cells too, and are regularised.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from recengine.algorithms.alternating import Alternation
from recengine.algorithms.base import Algorithm, Params, Searched, Trainer
from recengine.data.dataset import Dataset
from recengine.parallel.pool import Pool
from recengine.scoring.factors import FactorScorer, Regularization
from recengine.search.ranges import Interval, Range

# Each mode multiplies `regularization` by something of another size, so each has its own values.
_USUAL_REGULARIZATION = {
    "constant": (30.0, Interval(low=0.3, high=1000, log=True)),
    "count": (0.3, Interval(low=0.003, high=10, log=True)),
    "ials": (0.05, Interval(low=0.003, high=1, log=True)),
}


class AlsParams(Params):
    factors: Annotated[
        int, Field(ge=1, le=4096), Searched(Interval(low=8, high=256, log=True, integer=True))
    ] = 64
    """The length of each user's and item's vector."""
    alpha: Annotated[
        float, Field(ge=0.001, le=100_000), Searched(Interval(low=0.3, high=200, log=True))
    ] = 5
    """A liked cell weighs 1 + alpha * strength, and any other cell 1."""
    regularization_mode: Literal["constant", "count", "ials"] = "ials"
    """What multiplies a row's regularization: 1, its number of likes, or that number plus the other
    side's size over alpha (Rendle et al. 2022)."""
    regularization: Annotated[
        float,
        Field(
            ge=0,
            le=1e12,
            default_factory=lambda chosen: _USUAL_REGULARIZATION[chosen["regularization_mode"]][0],
        ),
    ]
    """By default 30, 0.3 or 0.05, for the modes `constant`, `count` and `ials`."""
    biases: bool = False
    """Learn a bias for each user and item."""
    score: Literal["dot", "cosine"] = "dot"
    """How vectors are compared when ranking. The cosine leaves the biases out."""
    iterations: Annotated[int, Field(ge=1, le=10_000)] = 8

    @classmethod
    def search_ranges(cls, fixed: Mapping[str, Any], data: Dataset | None) -> dict[str, Range]:
        _, regularization = _USUAL_REGULARIZATION[fixed.get("regularization_mode", "ials")]
        return super().search_ranges(fixed, data) | {"regularization": regularization}

    def regularization_against(self, others: int) -> Regularization:
        """For the rows of one side, when the other side has this many."""
        if self.regularization_mode == "constant":
            return Regularization(self.regularization, 0)
        unobserved = others / self.alpha if self.regularization_mode == "ials" else 0
        return Regularization(self.regularization * unobserved, self.regularization)


class AlsTrainer(Trainer):
    def __init__(self, data: Dataset, params: AlsParams, pool: Pool, seed: int) -> None:
        liked = data.histories.liked
        active_users = int((liked.lengths > 0).sum())
        active_items = int((liked.transposed.lengths > 0).sum())
        self.epochs = params.iterations
        self._score = params.score
        self._alternation = Alternation(
            liked,
            params.factors,
            params.biases,
            params.alpha,
            params.regularization_against(active_items),
            params.regularization_against(active_users),
            params.iterations,
            pool,
            seed,
        )

    def step(self) -> None:
        self._alternation.solve_users()
        self._alternation.solve_items()

    def export(self) -> FactorScorer:
        return self._alternation.export(self._score)


def als_memory(data: Dataset, params: AlsParams) -> int:
    rows = len(data.users) + 3 * len(data.items)
    return 4 * rows * params.factors + 8 * data.event_count + 200 * params.factors**2


ALS = Algorithm(
    name="als",
    summary="Weighted matrix factorisation of who likes what, by alternating least squares.",
    params=AlsParams,
    trainer=AlsTrainer,
    memory=als_memory,
)
