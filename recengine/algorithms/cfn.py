"""CFN (Strub, Gaudel and Mary 2016): `autorec` with masking noise and side information.

Some of a row's ratings are masked, the row's properties enter every layer, and it minimises

    alpha sum over masked cells of (r - h)^2  +  beta sum over the other observed cells of (r - h)^2
        +  lambda / 2 |weights|^2

Unlike in the paper, the ratings that are left are scaled up, so that the same weights fit a whole row.
"""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from recengine.algorithms.autoencoding import Lesson
from recengine.algorithms.autorec import AutorecParams, AutorecTrainer, autorec_memory
from recengine.algorithms.base import Algorithm, Searched
from recengine.arrays import Array
from recengine.data.dataset import Dataset
from recengine.features.pipeline import feature_memory
from recengine.parallel.pool import Pool
from recengine.search.ranges import Interval


class CfnParams(AutorecParams):
    masking: Annotated[float, Field(ge=0, le=0.95), Searched(Interval(low=0.05, high=0.6))] = 0.25
    """The share of a row's ratings that is hidden from the network in training."""
    alpha: Annotated[float, Field(gt=0, le=100)] = 1
    """The weight of predicting a masked rating."""
    beta: Annotated[float, Field(ge=0, le=100), Searched(Interval(low=0.2, high=1))] = 0.5
    """The weight of reconstructing a rating that was shown."""
    side_size: Annotated[int, Field(ge=0, le=2048)] = 64
    """At most how many features of the rows' properties are used."""
    regularization: Annotated[
        float, Field(ge=0, le=1e6), Searched(Interval(low=5, high=200, log=True))
    ] = 40
    """lambda, beside the loss summed over all cells."""

    @model_validator(mode="after")
    def _check_loss(self) -> Self:
        if not (self.masking or self.beta):
            raise ValueError("with masking and beta both 0, no rating is learnt from; raise either")
        return self

    def idle(self) -> dict[str, str]:
        return {} if self.masking else {"alpha": "a masking above 0"}


class CfnTrainer(AutorecTrainer):
    def __init__(self, data: Dataset, params: CfnParams, pool: Pool, seed: int) -> None:
        super().__init__(data, params, pool, seed, params.side_size)
        self._params = params

    def lesson(self, rows: Array) -> Lesson:
        inputs, ratings, weights = super().lesson(rows)
        params = self._params
        is_masked = self._rng.random(ratings.nnz, np.float32) < params.masking
        inputs.data *= ~is_masked / np.float32(1 - params.masking)
        weights *= np.where(is_masked, params.alpha, params.beta)
        return Lesson(inputs, ratings, weights)


def cfn_memory(data: Dataset, params: CfnParams) -> int:
    properties = data.item_properties if params.based_on == "item" else data.user_properties
    return autorec_memory(data, params, params.side_size) + feature_memory(properties)


CFN = Algorithm(
    name="cfn",
    summary="A denoising autoencoder of ratings, which also reads properties where there are any.",
    params=CfnParams,
    trainer=CfnTrainer,
    memory=cfn_memory,
    needs=("ratings",),
    uses=("item properties", "user properties"),
    predicts_ratings=True,
)
