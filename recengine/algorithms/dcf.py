"""DCF (Li, Kawale and Fu 2015): matrix factorisation tied to marginalised denoising autoencoders.

For users, and likewise for items, X holds the features of their properties and X' a masked copy. With
U their factors and biases, it minimises

    sum over observed cells of (rating - prediction)^2
        +  beta (|U - X W P|^2 + rho |P|^2 + gamma E|X - X' W|^2)  +  the same for items

The expectation has a closed form, and so has each of W, P, U and V given the others. With a `depth`
above 1 (mSDA-CF), X first passes through plain marginalised autoencoders, each followed by tanh.

The paper projects the factors onto the hidden layer X W. Spare factors can then copy that layer, which
leaves the useful ones untied, so here the layer is projected onto the factors. Layers above the tied
one would not affect the factors, and are left out.
"""

import math
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.linalg import eigh

from recengine.algorithms.base import Algorithm, Params, Searched, Trainer
from recengine.arrays import Array
from recengine.data.dataset import Dataset
from recengine.data.pairs import Pairs
from recengine.data.properties import Properties
from recengine.data.ratings import rating_pairs
from recengine.features.pipeline import feature_memory
from recengine.features.side import Side
from recengine.parallel.pool import Pool
from recengine.scoring.autoencoded import CodeScorer, ridge_rows, stacked
from recengine.scoring.ratings import summarise
from recengine.search.ranges import Interval

_FIRST_DEVIATION = 0.1
_JITTER = 1e-3  # keeps a system solvable when features repeat each other
_BIAS_SCALE = 1.7  # a bias is stored divided by this, and so is penalised less than a factor


class DcfParams(Params):
    factors: Annotated[
        int, Field(ge=1, le=1024), Searched(Interval(low=8, high=128, log=True, integer=True))
    ] = 32
    """The length of each user's and item's vector."""
    regularization: Annotated[
        float, Field(ge=0.01, le=1e6), Searched(Interval(low=0.4, high=4, log=True))
    ] = 1.2
    """beta."""
    count_power: Annotated[float, Field(ge=0, le=1)] = 0.5
    """A row's penalties grow with its number of ratings, raised to this. The paper has 0."""
    projection_regularization: Annotated[
        float, Field(ge=0.001, le=1e9), Searched(Interval(low=30, high=3000, log=True))
    ] = 300
    """rho. The higher it is, the less the properties count."""
    reconstruction_weight: Annotated[float, Field(ge=0.001, le=1e6)] = 5
    """gamma. The lower it is, the more the ratings shape the autoencoder."""
    masking: Annotated[float, Field(ge=0, le=0.95), Searched(Interval(low=0, high=0.8))] = 0.3
    """The chance that a feature is masked."""
    depth: Annotated[int, Field(ge=1, le=8), Searched(Interval(low=1, high=3, integer=True))] = 1
    """Autoencoders on each side: 1 is mDA-CF, and more is mSDA-CF."""
    side_size: Annotated[int, Field(ge=1, le=2048)] = 128
    """At most how many features of each side's properties are used."""
    iterations: Annotated[int, Field(ge=1, le=10_000)] = 12
    """Passes over the users and the items."""


def masked_moments(features: Array, masking: float) -> tuple[Array, Array]:
    """E[X'^T X'] and E[X'^T X]. The last column is constant, and is never masked."""
    scatter = features.T.astype(float) @ features
    kept = np.append(np.full(len(scatter) - 1, 1 - masking), 1)
    own = scatter * np.outer(kept, kept)
    np.fill_diagonal(own, scatter.diagonal() * kept)
    return own, scatter * kept[:, None]


def _ridged(gram: Array, penalty: float = _JITTER) -> Array:
    return gram + penalty * np.eye(len(gram))


class _Half:
    """The users or the items. Each row of `vectors` is its factors, then its bias."""

    def __init__(
        self, rated: Pairs, properties: Properties, params: DcfParams, rng: np.random.Generator
    ) -> None:
        self._rated, self._params = rated, params
        self.side, values = Side.fit(properties, params.side_size)
        self.stack: list[Array] = []
        for _ in range(params.depth - 1):
            own, cross = masked_moments(stacked(values, self.stack), params.masking)
            self.stack.append(np.linalg.solve(_ridged(own), cross[:, :-1]).astype(np.float32))
        self.features = stacked(values, self.stack)

        # A row without ratings has no factors to teach the autoencoder with, and weighs nothing.
        self.weights = ((rated.lengths > 0) * rated.lengths ** float(params.count_power))[:, None]
        weighted = np.sqrt(self.weights) * self.features
        own, self._cross = masked_moments(weighted, params.masking)
        self._scatter = weighted.T @ weighted
        self._shares, self._axes = eigh(self._scatter, _ridged(own))
        self.encoder = np.linalg.solve(_ridged(own), self._cross)
        self.projection = np.zeros((len(own), params.factors + 1))
        shape = len(rated), params.factors + 1
        self.vectors = _FIRST_DEVIATION * rng.standard_normal(shape, np.float32)

    @property
    def biases(self) -> Array:
        return _BIAS_SCALE * self.vectors[:, -1]

    @property
    def codes(self) -> Array:
        """What multiplies the other side's vectors, once those are scaled to a penalty of one."""
        codes = self.vectors.copy()
        codes[:, -1] = _BIAS_SCALE
        return codes / math.sqrt(self._params.regularization)

    @property
    def priors(self) -> Array:
        """From features to vectors on that scale."""
        priors: Array = math.sqrt(self._params.regularization) * self.encoder @ self.projection
        return priors.astype(np.float32)

    def solve(self, other: "_Half") -> None:
        rated, params = self._rated, self._params
        targets = replace(rated, strengths=rated.strengths - other.biases[rated.columns])
        solved = ridge_rows(targets, other.codes, self.features @ self.priors, params.count_power)
        self.vectors = solved / math.sqrt(params.regularization)

    def tie(self) -> None:
        """Solve P, and then W, whose Sylvester equation is diagonal in two bases of eigenvectors."""
        params, encoder = self._params, self.encoder
        shared = self.features.T @ (self.weights * self.vectors)
        gram = _ridged(encoder.T @ self._scatter @ encoder, params.projection_regularization)
        self.projection = projection = np.linalg.solve(gram, encoder.T @ shared)

        pull = 1 / params.reconstruction_weight
        spreads, turn = np.linalg.eigh(projection @ projection.T)
        right = self._axes.T @ (self._cross + pull * shared @ projection.T) @ turn
        self.encoder = self._axes @ (right / (1 + pull * np.outer(self._shares, spreads))) @ turn.T


class DcfTrainer(Trainer):
    def __init__(self, data: Dataset, params: DcfParams, pool: Pool, seed: int) -> None:
        self.epochs, self._count_power = params.iterations, params.count_power
        self._summary = summary = summarise(data.histories)
        raw, rng = rating_pairs(data.histories), np.random.default_rng(seed)
        rated = replace(raw, strengths=(raw.strengths - summary["mean"]) / summary["spread"])
        self.users = _Half(rated, data.user_properties, params, rng)
        self.items = _Half(rated.transposed, data.item_properties, params, rng)

    def step(self) -> None:
        for half, other in ((self.users, self.items), (self.items, self.users)):
            half.solve(other)
            half.tie()

    def export(self) -> CodeScorer:
        return CodeScorer(
            **self._summary,
            side=self.users.side,
            codes=self.items.codes,
            baselines=self.items.biases,
            priors=self.users.priors,
            stack=self.users.stack,
            count_power=self._count_power,
        )


def dcf_memory(data: Dataset, params: DcfParams) -> int:
    rows, size = len(data.users) + len(data.items), params.factors + params.side_size
    features = feature_memory(data.item_properties, data.user_properties)
    return 24 * rows * size + 8 * (8 + params.depth) * size**2 + 32 * data.event_count + features


DCF = Algorithm(
    name="dcf",
    summary="Factorisation of ratings, tied to denoising autoencoders of users' and items' properties.",
    params=DcfParams,
    trainer=DcfTrainer,
    memory=dcf_memory,
    needs=("ratings",),
    uses=("item properties", "user properties"),
    predicts_ratings=True,
)
