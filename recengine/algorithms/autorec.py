"""AutoRec (Sedhain et al. 2015): an autoencoder of each item's, or each user's, ratings.

With r a row of ratings and h(r) = W g(V r + a) + b, it minimises

    sum over rows and their observed cells of (r - h(r))^2  +  lambda / 2 (|V|^2 + |W|^2)

An item-based network has an output unit for each training user, and none for anyone else. So only
the items' codes are kept, and a user's output unit is solved from their current ratings, by a ridge
regression whose prior is the mean and covariance of the trained units.
"""

from typing import Annotated, Literal

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from recengine.algorithms.autoencoding import AutoencoderParams, Lesson, network_memory
from recengine.algorithms.base import Algorithm, Searched, Trainer
from recengine.algorithms.networks import needing_torch
from recengine.arrays import Array
from recengine.data.dataset import Dataset
from recengine.data.ratings import rating_pairs
from recengine.features.matrix import with_values
from recengine.features.side import Side
from recengine.parallel.pool import Pool
from recengine.scoring.autoencoded import CodeScorer, RowScorer, with_ones
from recengine.scoring.layers import Layers
from recengine.scoring.ratings import summarise
from recengine.search.ranges import Interval

# Added to the standardised inputs, which alone would not tell an average rating from none.
_INPUT_SHIFTS = {"item": 3.0, "user": 1.0}
# Trained output units are shrunk, so they vary less than users do.
_PRIOR_WIDENING = 3
_SERVED_RANK = 128


class AutorecParams(AutoencoderParams):
    based_on: Literal["item", "user"] = "item"
    """Whose ratings make a row."""
    regularization: Annotated[
        float, Field(ge=0, le=1e6), Searched(Interval(low=10, high=300, log=True))
    ] = 80
    """lambda, beside the loss summed over all cells."""
    batch_size: Annotated[int, Field(ge=1, le=65_536)] = 256
    """At most; small data is cut into smaller batches."""
    iterations: Annotated[int, Field(ge=1, le=10_000)] = 20
    """Epochs."""


class AutorecTrainer(Trainer):
    def __init__(
        self, data: Dataset, params: AutorecParams, pool: Pool, seed: int, side_size: int = 0
    ) -> None:
        with needing_torch("an autoencoder"):
            from recengine.neural.collaborative import CollaborativeNetwork  # noqa: PLC0415
        self.epochs = params.iterations
        self._by_item, self._shift = params.based_on == "item", _INPUT_SHIFTS[params.based_on]
        self._summary = summary = summarise(data.histories)
        self._rng = np.random.default_rng(seed)

        rated = rating_pairs(data.histories)
        self._raters = np.flatnonzero(rated.lengths)
        rows = (rated.transposed if self._by_item else rated).to_matrix().sorted_indices()
        self.ratings = with_values(rows, (rows.data - summary["mean"]) / summary["spread"])
        properties = data.item_properties if self._by_item else data.user_properties
        self._side, self.side_values = Side.fit(properties, side_size)
        self.network = CollaborativeNetwork(
            self.ratings, self.side_values, params, pool.cores, self._rng
        )

    def inputs(self, ratings: sp.csr_matrix) -> sp.csr_matrix:
        return with_values(ratings, ratings.data + self._shift)

    def lesson(self, rows: Array) -> Lesson:
        ratings = self.ratings[rows]
        return Lesson(self.inputs(ratings), ratings, np.ones_like(ratings.data))

    def step(self) -> None:
        self.network.train_epoch(self.lesson)

    def export(self) -> CodeScorer | RowScorer:
        layers = self.network.export()
        if self._by_item:
            return self._export_codes(layers)
        return RowScorer(**self._summary, side=self._side, layers=layers, input_shift=self._shift)

    def _export_codes(self, layers: Layers) -> CodeScorer:
        sums = layers.sums(self.inputs(self.ratings), self.side_values)
        codes = with_ones(layers.codes(sums, self.side_values))
        units = np.column_stack([layers.weights[-1], layers.intercepts[-1]])[self._raters]
        variances, axes = np.linalg.eigh(np.cov(units, rowvar=False, bias=True))
        basis = (axes * np.sqrt(_PRIOR_WIDENING * variances.clip(0)))[:, -_SERVED_RANK:]
        return CodeScorer(
            **self._summary,
            side=Side.none(),
            codes=codes @ basis.astype(np.float32),
            baselines=codes @ units.mean(axis=0),
            priors=np.zeros((1, basis.shape[1]), np.float32),
            stack=[],
            count_power=0,
        )


def autorec_memory(data: Dataset, params: AutorecParams, side_size: int = 0) -> int:
    width = len(data.users) if params.based_on == "item" else len(data.items)
    return network_memory(data, params, width, side_size)


AUTOREC = Algorithm(
    name="autorec",
    summary="An autoencoder of each item's or each user's ratings, which predicts the missing ones.",
    params=AutorecParams,
    trainer=AutorecTrainer,
    memory=autorec_memory,
    needs=("ratings",),
    predicts_ratings=True,
)
