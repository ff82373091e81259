"""Matrix factorisation of explicit ratings, with biases and optional terms for time.

Koren, Bell and Volinsky 2009; Drdak 2018, section 1.2.1.2. With ratings standardised, and n a user's
or an item's number of them, it minimises

    sum over ratings of (r - mean - b_u - b_i - p_u . q_i)^2
        +  sum over users and items of regularization n^count_power |factors|^2 + 3 b^2

by stochastic gradient descent, alternating least squares, or CCD++ (Yu et al. 2012). With `periods`,
the mean and b_i differ by period, and b_u and p_u drift over each user's ratings. A user is solved
again from their ratings whenever they are served, and only then is their drift fitted. Unlike in
the thesis's equation 1.9, q_i stays fixed, as in Koren's model.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from recengine.algorithms.base import Algorithm, Need, Params, Searched, Trainer
from recengine.data.dataset import Dataset
from recengine.parallel.pool import Pool
from recengine.search.ranges import Interval, Range

_ITERATIONS = {"als": 10, "ccd++": 10, "sgd": 40}


class BiasedMfParams(Params):
    factors: Annotated[
        int, Field(ge=1, le=1024), Searched(Interval(low=4, high=128, log=True, integer=True))
    ] = 32
    """The length of each user's and item's vector."""
    regularization: Annotated[
        float, Field(ge=0.001, le=1e6), Searched(Interval(low=0.3, high=5, log=True))
    ] = 1.2
    """A vector's penalty, which `count_power` scales."""
    count_power: Annotated[float, Field(ge=0, le=1)] = 0.5
    """A row's penalty grows with its number of ratings, raised to this power."""
    solver: Literal["als", "sgd", "ccd++"] = "als"
    """All three minimise the same objective. Only `als` uses several cores."""
    learning_rate: Annotated[float, Field(gt=0, le=10)] = 0.03
    """Of `sgd`, the only solver that has one. It falls to zero over the training."""
    periods: Annotated[int, Field(ge=0, le=365)] = 0
    """Into how many periods, with equally many ratings, time is cut. With 0, time plays no part;
    with 1, only users drift."""
    period_regularization: Annotated[float, Field(ge=0.001, le=1e9)] = 100
    """With `periods`: the penalty on an item's own bias in one of them."""
    drift_regularization: Annotated[float, Field(ge=0.001, le=1e9)] = 3
    """With `periods`: the penalty on a user's drift, as a multiple of that on the rest of them."""
    iterations: Annotated[
        int, Field(ge=1, le=10_000, default_factory=lambda chosen: _ITERATIONS[chosen["solver"]])
    ]
    """By default 40 for `sgd`, and 10 for the others."""

    def needs(self) -> tuple[Need, ...]:
        return ("order",) if self.periods else ()

    def idle(self) -> dict[str, str]:
        idle = {} if self.solver == "sgd" else {"learning_rate": "the solver 'sgd'"}
        timed = () if self.periods else ("period_regularization", "drift_regularization")
        return idle | dict.fromkeys(timed, "periods")

    @classmethod
    def search_ranges(cls, fixed: Mapping[str, Any], data: Dataset | None) -> dict[str, Range]:
        ranges = super().search_ranges(fixed, data)
        if fixed.get("solver") == "sgd":
            ranges["learning_rate"] = Interval(low=0.005, high=0.08, log=True)
        if fixed.get("periods"):
            ranges["period_regularization"] = Interval(low=10, high=1000, log=True)
            ranges["drift_regularization"] = Interval(low=0.3, high=30, log=True)
        return ranges


def _trainer(data: Dataset, params: BiasedMfParams, pool: Pool, seed: int) -> Trainer:
    from recengine.factorization.mf import BiasedMfTrainer  # noqa: PLC0415

    return BiasedMfTrainer(data, params, pool, seed)


def _memory(data: Dataset, params: BiasedMfParams) -> int:
    weights = 4 * 4 * (len(data.users) + len(data.items)) * (params.factors + 16)
    return weights + 80 * data.event_count + 48 * params.periods * len(data.items)


BIASED_MF = Algorithm(
    name="biased-mf",
    summary="Predicts ratings from users' and items' factors and biases, which may vary in time.",
    params=BiasedMfParams,
    trainer=_trainer,
    memory=_memory,
    needs=("ratings",),
    predicts_ratings=True,
)
