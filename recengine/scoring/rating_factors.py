"""Ratings from item vectors and biases, with each user's solved from their current ratings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recengine.arrays import Array, unit_rows
from recengine.data.histories import NO_TIME, Histories
from recengine.scoring.ratings import RatingScorer
from recengine.scoring.vectors import cosines


@dataclass(frozen=True, eq=False, kw_only=True)
class RatingFactorScorer(RatingScorer):
    """The arrays speak of ratings less their `mean`, over their `spread`.

    A user is a vector followed by a bias, and meets an item's vector followed by a 1.
    """

    family = "rating-factors"

    vectors: Array
    biases: Array
    penalties: Array
    """On each of a user's numbers. Those of the vector are multiplied by their count of ratings,
    raised to `count_power`."""
    count_power: float

    @cached_property
    def _design(self) -> Array:
        return np.pad(self.vectors, [(0, 0), (0, 1)], constant_values=1)

    @cached_property
    def _directions(self) -> Array:
        return unit_rows(self.vectors)

    def _penalties_for(self, count: int) -> Array:
        return np.append(
            self.penalties[:-1] * max(count, 1) ** self.count_power, self.penalties[-1]
        )

    def fold_in(self, rated: Histories) -> Array:
        """Each row's user: the one that minimises their part of the training objective."""
        targets = self._standard(rated.values) - self.biases[rated.items]
        users = np.zeros((len(rated), len(self.penalties)), np.float32)
        for row, own in enumerate(runs(rated)):
            design = self._design[rated.items[own]]
            users[row] = ridge(design, targets[own], self._penalties_for(len(design)))
        return users

    def estimate(self, rated: Histories) -> Array:
        return self._on_scale(self.fold_in(rated) @ self._design.T + self.biases)

    def estimate_pairs(self, rated: Histories, rows: Array, items: Array, times: Array) -> Array:
        products = np.einsum("ij,ij->i", self.fold_in(rated)[rows], self._design[items])
        return self._on_scale(products + self.biases[items])

    def score_similar(self, items: Array) -> Array:
        return cosines(self._directions, self.is_known, items)


@dataclass(frozen=True, eq=False, kw_only=True)
class DriftingScorer(RatingFactorScorer):
    """An item's bias differs by period, and a user drifts steadily from first rating to last.

    "Now" is the last period, and the user as at their last rating.
    """

    family = "drifting-factors"

    period_starts: Array
    period_biases: Array
    """Periods x items, added to `biases`."""
    drift_penalty: float
    """As a multiple of the penalties on the rest of a user."""

    def _biases_at(self, items: Array, times: Array) -> Array:
        biases: Array = self.period_biases[period_of(times, self.period_starts), items]
        return biases + self.biases[items]

    def _fold_in_with_drift(self, rated: Histories) -> Array:
        """Rows x 2 x numbers: each user halfway through their ratings, and the drift from there."""
        targets = self._standard(rated.values) - self._biases_at(rated.items, rated.times)
        users = np.zeros((len(rated), 2, len(self.penalties)), np.float32)
        for row, own in enumerate(runs(rated)):
            design, times = self._design[rated.items[own]], rated.times[own]
            design = np.hstack([design, design * _progress(times, times)[:, None]])
            penalties = np.outer([1, self.drift_penalty], self._penalties_for(len(design)))
            users[row] = ridge(design, targets[own], penalties.ravel()).reshape(2, -1)
        return users

    def estimate(self, rated: Histories) -> Array:
        users = self._fold_in_with_drift(rated).sum(axis=1)
        return self._on_scale(users @ self._design.T + (self.biases + self.period_biases[-1]))

    def estimate_pairs(self, rated: Histories, rows: Array, items: Array, times: Array) -> Array:
        progress, asked = np.empty(len(rows), np.float32), np.where(times == NO_TIME, _NOW, times)
        starts = np.searchsorted(rows, np.arange(len(rated) + 1))
        for own, start, stop in zip(runs(rated), starts[:-1], starts[1:], strict=True):
            progress[start:stop] = _progress(rated.times[own], asked[start:stop])
        middle, drift = self._fold_in_with_drift(rated)[rows].swapaxes(0, 1)
        products = np.einsum("ij,ij->i", middle + progress[:, None] * drift, self._design[items])
        return self._on_scale(products + self._biases_at(items, asked))


_NOW = np.iinfo(np.int64).max


def period_of(times: Array, starts: Array) -> Array:
    """`starts` are those of every period but the first, which also takes events without a time."""
    return np.searchsorted(starts, times, side="right")


def _progress(own_times: Array, times: Array) -> Array:
    """From -1 before a user's first rating to 1 after their last."""
    places = sum(np.searchsorted(own_times, times, side) for side in ("left", "right"))
    return np.asarray(places / max(len(own_times), 1) - 1, np.float32)


def runs(histories: Histories) -> list[slice]:
    return list(map(slice, histories.offsets[:-1], histories.offsets[1:]))


def ridge(design: Array, targets: Array, penalties: Array) -> Array:
    if len(design) < len(penalties):  # the same solution, from a smaller system
        scaled = design / penalties
        solution = scaled.T @ np.linalg.solve(scaled @ design.T + np.eye(len(design)), targets)
    else:
        solution = np.linalg.solve(design.T @ design + np.diag(penalties), targets @ design)
    return np.asarray(solution)
