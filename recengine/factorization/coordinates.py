"""Solving for one factor of every feature at a time: CCD++, and a machine's ALS and Gibbs sampling."""

import numpy as np

from recengine.arrays import Array
from recengine.factorization.sides import BIAS_PENALTY, Ratings, Side
from recengine.kernels.ratings import move_weights, settle_and_sum

_PRIOR_DRAWS = 100  # the hyper-priors are worth this many observations
_PRIOR_VARIANCE = 0.02


class Coordinates:
    """Each sweep visits the biases, then each factor, taking `turns` on either side for each."""

    def __init__(self, ratings: Ratings, users: Side, items: Side, turns: int = 1) -> None:
        self._ratings, self._sides, self._turns = ratings, (users, items), turns
        columns = (side.features.tocsc() for side in self._sides)
        self._columns = [(c.indptr.astype(np.int64), c.indices, c.data) for c in columns]

    def sweep(self) -> None:
        ratings, sides = self._ratings, self._sides
        errors, cells = ratings.errors(*sides), (ratings.users, ratings.items)
        self._begin(errors)
        ones = [np.ones(len(side.counts), np.float32) for side in sides]
        moves, multiplied = np.zeros((len(ones[1]), 2), np.float32), ones[0]
        for factor in (None, *range(sides[0].factors)):
            views = [side.biases if factor is None else side.vectors[:, factor] for side in sides]
            weights = [view.copy() for view in views]
            totals = [side.features @ own for side, own in zip(sides, weights, strict=True)]
            met = ones if factor is None else totals
            for own, other in [(0, 1), (1, 0)] * self._turns:
                sums = np.zeros((len(ones[own]), 4), np.float32)
                settle_and_sum(
                    cells[own], cells[other], errors, multiplied, met[other], moves, sums
                )
                moves, multiplied = np.zeros((len(sums), 2), np.float32), met[other]
                move_weights(
                    *(*self._columns[own], sides[own].counts, sums, factor is not None),
                    *(*self._priors(sides[own], factor, weights[own]), weights[own]),
                    *(totals[own], moves),
                )
            for view, own_weights in zip(views, weights, strict=True):
                view[:] = own_weights

    def _begin(self, errors: Array) -> None:
        """Called before each sweep."""

    def _priors(self, side: Side, factor: int | None, weights: Array) -> tuple[Array, Array]:
        """Each feature's penalty, and the noise in its draw."""
        penalties = side.penalties.astype(float)
        if factor is None:
            penalties[: side.id_count] = BIAS_PENALTY
        return penalties, np.zeros(len(weights))


class GibbsSampler(Coordinates):
    """Draws the weights, and with them the noise and each factor's penalties, so none is tuned.

    The ids and the properties of each side have penalties of their own (Rendle 2012).
    """

    def __init__(
        self, ratings: Ratings, users: Side, items: Side, rng: np.random.Generator
    ) -> None:
        super().__init__(ratings, users, items)
        self._rng, self._noise = rng, 1.0
        self.user_penalties = np.ones(users.factors + 1)
        """The latest, for the factors and then the bias of a user's id."""

    def _variance(self, values: Array, prior: float) -> float:
        squares = np.square(values).sum(dtype=float) + _PRIOR_DRAWS * prior
        return float(squares / self._rng.chisquare(len(values) + _PRIOR_DRAWS))

    def _begin(self, errors: Array) -> None:
        self._noise = self._variance(errors, 1)

    def _priors(self, side: Side, factor: int | None, weights: Array) -> tuple[Array, Array]:
        is_used, penalties = side.examples > 0, np.empty(len(weights))
        for group in (np.s_[: side.id_count], np.s_[side.id_count :]):
            used = weights[group][is_used[group]]
            penalties[group] = self._noise / self._variance(used, _PRIOR_VARIANCE)
        if side is self._sides[0]:
            self.user_penalties[-1 if factor is None else factor] = penalties[0]
        return penalties, self._rng.standard_normal(len(weights)) * is_used * self._noise**0.5
