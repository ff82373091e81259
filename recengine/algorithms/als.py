"""Weighted matrix factorisation by alternating least squares.

Hu, Koren and Volinsky 2008; Drdak 2018, sections 2.1.1 and 2.1.3. With s the predicted score of a
cell, it minimises

    sum over liked cells of (1 + alpha * strength)(1 - s)^2  +  sum over the other cells of s^2
        +  sum over users and items of lambda |factors and bias|^2

Unlike the thesis's Algorithm 2, biases count in the missing cells too, and are regularised.
"""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from recengine.algorithms.als_sides import part_count
from recengine.algorithms.alternating import Alternation
from recengine.algorithms.base import Algorithm, Params, Searched, Trainer
from recengine.data.dataset import Dataset
from recengine.data.pairs import Pairs
from recengine.parallel.pool import Pool
from recengine.scoring.factors import FactorScorer, Regularization
from recengine.search.ranges import Interval, Range, two_digits

# These three were chosen on validation parts of MovieLens, CiteULike, Gowalla and Online Retail.
_LIKED_SHARE_OF_WEIGHT = 0.15
_DEFAULT_ALPHAS = (2, 100)
_REGULARIZATION_PER_WEIGHT = 0.008


class AlsParams(Params):
    factors: Annotated[
        int, Field(ge=1, le=4096), Searched(Interval(low=8, high=512, log=True, integer=True))
    ] = 64
    """The length of each user's and item's vector."""
    alpha: Annotated[
        float | None, Field(ge=0.001, le=100_000), Searched(Interval(low=0.2, high=1000, log=True))
    ] = None
    """A liked cell weighs 1 + alpha * strength, and any other cell 1. By default from 2 for dense
    data to 100 for sparse data."""
    regularization_mode: Literal["constant", "count", "ials"] = "ials"
    """What multiplies a row's regularization: 1, its number of likes, or that number plus the other
    side's size over alpha (Rendle et al. 2022)."""
    regularization: Annotated[
        float | None, Field(ge=0, le=1e12), Searched(Interval(low=0.001, high=1000, log=True))
    ] = None
    """By default chosen to suit alpha, the mode and the data's density."""
    biases: bool = False
    """Learn a bias for each user and item."""
    score: Literal["dot", "cosine"] = "dot"
    """How vectors are compared when ranking. The cosine leaves the biases out."""
    iterations: Annotated[int, Field(ge=1, le=10_000)] = 8
    """Passes over the users and the items."""

    def for_data(self, data: Dataset) -> Self:
        alpha, regularization = self.weights(data.histories.liked)
        return self.model_copy(update={"alpha": alpha, "regularization": regularization})

    @classmethod
    def search_ranges(cls, fixed: Mapping[str, Any], data: Dataset | None) -> dict[str, Range]:
        """The best values differ a hundredfold between datasets, but lie near their defaults."""
        ranges = super().search_ranges(fixed, data)
        if data is None:
            return ranges
        alpha, regularization = cls.parse(fixed).weights(data.histories.liked)
        around = {"alpha": (alpha, 10), "regularization": (regularization, 30)}
        return ranges | {
            name: Interval(
                low=two_digits(middle / ratio), high=two_digits(middle * ratio), log=True
            )
            for name, (middle, ratio) in around.items()
            if name not in fixed
        }

    def weights(self, liked: Pairs) -> tuple[float, float]:
        """Alpha and the regularization: as set, or else what suits these likes."""
        users, items = _active_sizes(liked)
        balanced = _LIKED_SHARE_OF_WEIGHT * users * items / liked.strengths.sum(dtype=float)
        alpha = self.alpha or two_digits(np.clip(balanced, *_DEFAULT_ALPHAS))
        if self.regularization is not None:
            return alpha, self.regularization
        # Likes that weigh less than the balance can bear less, or all factors shrink to zero.
        for_ials = _REGULARIZATION_PER_WEIGHT * (1 + alpha) * math.sqrt(alpha / balanced)
        return alpha, two_digits(
            regularization_in(self.regularization_mode, for_ials, alpha, liked)
        )


def regularization_in(mode: str, for_ials: float, alpha: float, liked: Pairs) -> float:
    """What gives a typical row the lambda that `for_ials` gives it in the mode `ials`."""
    others = math.sqrt(math.prod(_active_sizes(liked)))
    likes = len(liked.columns) / others
    multiples = {"constant": 1, "count": likes, "ials": likes + others / alpha}
    return for_ials * multiples["ials"] / multiples[mode]


def _active_sizes(liked: Pairs) -> tuple[int, int]:
    """How many users and items have a like."""
    return int((liked.lengths > 0).sum()), int((liked.transposed.lengths > 0).sum())


class AlsTrainer(Trainer):
    def __init__(self, data: Dataset, params: AlsParams, pool: Pool, seed: int) -> None:
        liked = data.histories.liked
        alpha, regularization = params.weights(liked)
        active_users, active_items = _active_sizes(liked)

        def against(others: int) -> Regularization:
            if params.regularization_mode == "constant":
                return Regularization(regularization, 0)
            unobserved = others / alpha if params.regularization_mode == "ials" else 0
            return Regularization(regularization * unobserved, regularization)

        self.epochs = params.iterations
        self._score = params.score
        self._alternation = Alternation(
            liked,
            params.factors,
            params.biases,
            alpha,
            against(active_items),
            against(active_users),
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
    squares = 200 + 8 * part_count(data.event_count, len(data.users))  # each part sums two
    return 4 * rows * params.factors + 8 * data.event_count + squares * params.factors**2


ALS = Algorithm(
    name="als",
    summary="Weighted matrix factorisation of who likes what, by alternating least squares.",
    params=AlsParams,
    trainer=AlsTrainer,
    memory=als_memory,
)
