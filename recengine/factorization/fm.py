"""Training `fm`."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from recengine.algorithms.base import Trainer
from recengine.arrays import Array
from recengine.data.dataset import Dataset
from recengine.data.properties import Properties
from recengine.errors import InvalidInputError
from recengine.factorization.coordinates import Coordinates, GibbsSampler
from recengine.factorization.sides import BIAS_PENALTY, Ratings, Side, one_id_each
from recengine.features.pipeline import Pipeline
from recengine.kernels.machines import fit_likes, fit_ratings
from recengine.neural.negatives import NegativeSampler
from recengine.scoring.machines import RankingMachineScorer, RatingMachineScorer

if TYPE_CHECKING:
    from recengine.algorithms.fm import FmParams

_NEGATIVES_A_PART = 1 << 20
_SWEEPS_BEFORE_SAMPLING = 2
_PENALTY_BEFORE_SAMPLING = 1.2
_BURN_IN_SHARE = 0.2
_FIRST_SQUARES = 1.0  # of Adagrad, so that a first step is no longer than a plain one
_COUNT_POWER = 0.5


class _Trainer(Trainer):
    users: Side
    items: Side

    def __init__(self, data: Dataset, params: "FmParams", seed: int) -> None:
        self.epochs, self._params, self._rng = (
            params.iterations,
            params,
            np.random.default_rng(seed),
        )
        self._epoch = 0
        self._user_pipeline, self._traits = _described(data.user_properties, params)
        self._content = _described(data.item_properties, params)[1]

    def step(self) -> None:
        self._fit()
        self._epoch += 1

    @abstractmethod
    def _fit(self) -> None: ...

    @property
    def _rate(self) -> float:
        return self._params.learning_rate * (1 - self._epoch / self.epochs)

    def _side(self, ids: sp.csr_matrix, properties: sp.csr_matrix | None, counts: Array) -> Side:
        side = Side(ids, properties, counts, self._params.factors, self._rng)
        side.penalties[:] = self._params.regularization * side.examples.clip(1) ** _COUNT_POWER
        side.penalties[side.id_count :] *= self._params.property_regularization
        return side

    def _shared_fields(self) -> dict[str, Any]:
        (vectors, biases), factors = self.items.embedded(), self._params.factors
        return {
            "vectors": vectors[:, :factors].copy(),
            "biases": biases,
            "trait_vectors": self.users.vectors[self.users.id_count :, :factors].copy(),
            "trait_biases": self.users.biases[self.users.id_count :].copy(),
        }

    def _descriptions(self) -> dict[str, Any]:
        is_described = np.diff(self.items.features.indptr) > 1
        return {"user_pipeline": self._user_pipeline, "is_described": is_described}


def _described(
    properties: Properties, params: "FmParams"
) -> tuple[Pipeline | None, sp.csr_matrix | None]:
    if not (params.use_properties and properties.types):
        return None, None
    try:
        pipeline, features = Pipeline.fit(properties, params)
    except InvalidInputError:  # none is usable, and a machine can do with ids alone
        return None, None
    return pipeline, features.to_matrix()


def _for_kernel(side: Side, steps: Array) -> tuple[Array, ...]:
    """`steps` says how many an epoch gives each feature, which share its penalties."""
    states = np.full((len(steps), 4), _FIRST_SQUARES, np.float32)
    states[:, 0] = states[:, 1] = side.penalties
    states[: side.id_count, 1] = BIAS_PENALTY
    states[:, :2] /= steps.clip(1)[:, None]
    rows = side.features.indptr.astype(np.int64), side.features.indices, side.features.data
    return *rows, side.vectors, side.biases, states


class RatingTrainer(_Trainer):
    def __init__(self, data: Dataset, params: "FmParams", seed: int) -> None:
        super().__init__(data, params, seed)
        self.ratings = ratings = Ratings(data.histories, self._rng)
        self.users = self._side(one_id_each(len(data.users)), self._traits, ratings.user_counts)
        raters = ratings.summary["raters"]
        self.items = self._side(one_id_each(len(data.items)), self._content, raters)
        self._solve = self._solver()

    def _solver(self) -> Callable[[], None]:
        ratings, sides = self.ratings, (self.users, self.items)
        if self._params.solver == "als":
            return Coordinates(ratings, *sides).sweep
        states = [_for_kernel(side, side.examples) for side in sides]
        return lambda: fit_ratings(
            ratings.users, ratings.items, ratings.targets, self._rate, *states
        )

    def _fit(self) -> None:
        self._solve()
        self.ratings.centre(self.users, self.items)

    def _weights(self) -> dict[str, Any]:
        weights = self._shared_fields()
        weights["biases"] += self.ratings.offset
        penalties = np.append([self._params.regularization] * self._params.factors, BIAS_PENALTY)
        return weights | {"penalties": penalties, "count_power": _COUNT_POWER}

    def export(self) -> RatingMachineScorer:
        return RatingMachineScorer(
            **self.ratings.summary, **self._weights(), **self._descriptions()
        )


class SamplingTrainer(RatingTrainer):
    """Exports the mean of the draws after a burn-in, so that serving costs what one draw would.

    Turning all vectors alike changes no score, so draws wander round and their plain mean would
    fade. Each is first turned to face the mean so far.
    """

    def _solver(self) -> Callable[[], None]:
        for side in (self.users, self.items):
            side.penalties[:] = _PENALTY_BEFORE_SAMPLING * side.examples.clip(1) ** _COUNT_POWER
        for _ in range(_SWEEPS_BEFORE_SAMPLING):
            Coordinates(self.ratings, self.users, self.items).sweep()
        self._sampler = GibbsSampler(self.ratings, self.users, self.items, self._rng)
        self._means: dict[str, Any] = {}
        return self._sampler.sweep

    def step(self) -> None:
        super().step()
        draw, variances = super()._weights(), 1 / self._sampler.user_penalties
        del draw["penalties"], draw["count_power"]
        weighted = self._means.get("vectors", draw["vectors"]) * self.items.counts[:, None]
        left, _, right = np.linalg.svd(draw["vectors"].T @ weighted)
        turn = left @ right
        draw = _turned(draw, turn)
        draw |= {"covariance": turn.T * variances[:-1] @ turn, "bias_variance": variances[-1]}
        share = 1 / max(1, self._epoch - int(_BURN_IN_SHARE * self.epochs))
        for name, value in draw.items():
            self._means[name] = (1 - share) * self._means.get(name, 0) + share * value

    def _weights(self) -> dict[str, Any]:
        """Turned once more, to where each factor of a user has a penalty of its own."""
        means = dict(self._means)
        variances, axes = np.linalg.eigh(means.pop("covariance"))
        penalties = 1 / np.append(variances, means.pop("bias_variance"))
        return _turned(means, axes.astype(np.float32)) | {"penalties": penalties, "count_power": 0}


def _turned(weights: dict[str, Any], turn: Array) -> dict[str, Any]:
    return weights | {name: weights[name] @ turn for name in ("vectors", "trait_vectors")}


class RankingTrainer(_Trainer):
    def __init__(self, data: Dataset, params: "FmParams", seed: int) -> None:
        super().__init__(data, params, seed)
        self._liked = liked = data.histories.liked
        self._negatives = NegativeSampler(liked, 0, self._rng)
        self._likes = np.bincount(liked.columns, minlength=liked.width)
        self.users = self._side(liked.to_matrix(), self._traits, liked.lengths > 0)
        self.items = self._side(one_id_each(liked.width), self._content, self._likes)
        draws = self._likes + self._negatives.chances * len(liked.columns) * params.negatives
        item_steps = self.items.features.astype(bool).T @ draws
        self._states = (
            _for_kernel(self.users, self.users.examples),
            _for_kernel(self.items, item_steps),
        )

    def _fit(self) -> None:
        params, lengths = self._params, self._liked.lengths
        users = self._rng.permutation(np.flatnonzero(lengths)).astype(np.int32)
        likers = np.full(self._liked.width, -1, np.int32)
        parts = -(-len(self._liked.columns) * params.negatives // _NEGATIVES_A_PART)
        for part in np.array_split(users, min(parts, len(users))):
            drawn = self._negatives.draw(lengths[part].sum() * params.negatives)
            negatives = drawn.reshape(-1, params.negatives)
            fit_likes(part, negatives, self._rate, *self._states, likers)

    def export(self) -> RankingMachineScorer:
        return RankingMachineScorer(
            **self._shared_fields(),
            **self._descriptions(),
            like_vectors=self.users.vectors[: self.users.id_count, : self._params.factors].copy(),
            is_liked=self._likes > 0,
        )
