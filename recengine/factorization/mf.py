"""Training `biased-mf`."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from recengine.algorithms.base import Trainer
from recengine.arrays import Array
from recengine.data.dataset import Dataset
from recengine.data.histories import NO_TIME
from recengine.factorization.coordinates import Coordinates
from recengine.factorization.sides import BIAS_PENALTY, Ratings, Side, one_id_each, padded
from recengine.kernels.ratings import descend, solve_rows
from recengine.parallel.pool import Pool
from recengine.scoring.rating_factors import DriftingScorer, RatingFactorScorer, period_of

if TYPE_CHECKING:
    from recengine.algorithms.biased_mf import BiasedMfParams

_GRADIENT_STEPS = 3  # a row starts from its last solution, so few are needed
_RATINGS_A_PART = 50_000
_CCD_TURNS = 2


class BiasedMfTrainer(Trainer):
    def __init__(self, data: Dataset, params: "BiasedMfParams", pool: Pool, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.epochs, self._epoch, self._params = params.iterations, 0, params
        self.ratings = ratings = Ratings(data.histories, rng)
        self.users, self.items = sides = [
            Side(one_id_each(len(counts)), None, counts, params.factors, rng)
            for counts in (ratings.user_counts, ratings.summary["raters"])
        ]
        for side in sides:
            side.penalties[:] = params.regularization * side.counts.clip(1) ** params.count_power
        self._periods = _Periods(ratings, params) if params.periods else None
        self._solve: Callable[[], None] = self._descend
        if params.solver == "als":
            self._solve = _RowSolver(ratings, self.users, self.items, pool).sweep
        elif params.solver == "ccd++":
            self._solve = Coordinates(ratings, self.users, self.items, _CCD_TURNS).sweep

    def step(self) -> None:
        self._solve()
        self._epoch += 1
        self.ratings.centre(self.users, self.items)
        if self._periods:
            self._periods.refit(self.ratings.errors(self.users, self.items))

    def _descend(self) -> None:
        rate = self._params.learning_rate * (1 - self._epoch / self.epochs)

        def state(side: Side) -> list[Array]:
            shares = np.float32(rate) / side.counts.clip(1)
            kept = (1 / (1 + shares * penalty) for penalty in (side.penalties, BIAS_PENALTY))
            return [side.vectors, side.biases, *kept]

        cells = self.ratings.users, self.ratings.items, self.ratings.targets
        descend(*cells, rate, *state(self.users), *state(self.items))

    def export(self) -> RatingFactorScorer:
        params, (vectors, biases) = self._params, self.items.embedded()
        fields: dict[str, Any] = {
            **self.ratings.summary,
            "vectors": vectors[:, : params.factors].copy(),
            "biases": biases + np.float32(self.ratings.offset),
            "penalties": np.append([params.regularization] * params.factors, BIAS_PENALTY),
            "count_power": params.count_power,
        }
        if self._periods is None:
            return RatingFactorScorer(**fields)
        return DriftingScorer(
            **fields,
            period_starts=self._periods.starts,
            period_biases=self._periods.biases,
            drift_penalty=params.drift_regularization,
        )


class _RowSolver:
    """Alternating least squares: each row's factors and bias are solved together."""

    def __init__(self, ratings: Ratings, users: Side, items: Side, pool: Pool) -> None:
        self._ratings, self._sides, self._pool = ratings, (users, items), pool
        count, shape = len(ratings.users), (len(users.counts), len(items.counts))
        places = sp.coo_matrix((np.arange(count), (ratings.users, ratings.items)), shape).tocsc()
        self._rows = [
            (pool.share(rows.indptr.astype(np.int64)), pool.share(rows.indices), rows.data)
            for rows in (places.tocsr(), places)
        ]
        self._solutions = [pool.zeros(size, padded(users.factors + 1)) for size in shape]
        self._targets = pool.zeros(count)

    def sweep(self) -> None:
        targets, bias = self._ratings.targets, self._sides[0].factors
        for own, other in ((0, 1), (1, 0)):
            side, solutions, design = self._sides[own], self._solutions[own], self._solutions[other]
            offsets, columns, places = self._rows[own]
            np.take(targets, places, out=self._targets, mode="clip")
            solutions[:, :bias], solutions[:, bias] = side.vectors[:, :bias], side.biases
            design[:, :bias], design[:, bias] = self._sides[other].vectors[:, :bias], 1
            problem = solutions, design, offsets, columns, self._targets, self._sides[other].biases
            solve = partial(
                _solve_part, (*problem, side.penalties, BIAS_PENALTY, bias, _GRADIENT_STEPS)
            )
            starts = np.searchsorted(offsets, np.arange(0, offsets[-1], _RATINGS_A_PART))
            self._pool.map(solve, list(pairwise([*starts, len(solutions)])))
            side.vectors[:, :bias], side.biases[:] = solutions[:, :bias], solutions[:, bias]


def _solve_part(problem: tuple[Any, ...], rows: tuple[Any, ...]) -> None:
    solve_rows(*problem, *rows)


class _Periods:
    """A bias for each period, and one for each item in it. They are kept out of the ratings."""

    def __init__(self, ratings: Ratings, params: "BiasedMfParams") -> None:
        shares = np.arange(1, params.periods) / params.periods
        times = ratings.times[ratings.times != NO_TIME]
        self.starts = (
            np.unique(np.quantile(times, shares, method="higher")) if len(times) else times
        )
        self._ratings, self._penalty = ratings, params.period_regularization
        self.biases = np.zeros((len(self.starts) + 1, len(ratings.summary["raters"])), np.float32)
        self._cells = period_of(ratings.times, self.starts) * self.biases.shape[1] + ratings.items
        self._counts = self._summed(None)

    def _summed(self, values: Array | None) -> Array:
        return np.bincount(self._cells, values, self.biases.size).reshape(self.biases.shape)

    def refit(self, errors: Array) -> None:
        """Both kinds of bias at once, to their best values for what the rest leaves unexplained."""
        old = self.biases.ravel()[self._cells]
        sums, shrunk = self._summed(errors + old), 1 / (self._counts + self._penalty)
        weights = (self._counts * shrunk).sum(axis=1) + BIAS_PENALTY / self._penalty
        shared = ((sums * shrunk).sum(axis=1) / weights)[:, None]
        self.biases[:] = shared + (sums - self._counts * shared) * shrunk
        self._ratings.values += old - self.biases.ravel()[self._cells]
