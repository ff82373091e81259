"""What scorers that predict ratings have in common, and how predictions become lists."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypedDict

import numpy as np

from recengine.arrays import Array
from recengine.data.feedback import Kind
from recengine.data.histories import NO_TIME, Histories
from recengine.data.ratings import latest_ratings
from recengine.scoring.base import Scorer

FOLD_IN_RATINGS = 2000
_ESTIMATES_A_BLOCK = 1 << 21
_RATINGS_OF_PRIOR = 5  # a user's own mean counts half with this many ratings
_STEEPNESS = 3  # a rating one spread below the mean keeps a twentieth of the score


class RatingSummary(TypedDict):
    mean: float
    spread: float
    """The standard deviation, but never zero."""
    lowest: float
    highest: float
    raters: Array
    """How many users rated each item."""


def summarise(histories: Histories) -> RatingSummary:
    """The fields that every `RatingScorer` has, from its training data."""
    rated = latest_ratings(histories)
    lowest, highest = rated.feedback.scale
    return RatingSummary(
        mean=float(rated.values.mean(dtype=float)),
        spread=float(rated.values.std(dtype=float)) or 1.0,
        lowest=min(lowest, float(rated.values.min())),
        highest=max(highest, float(rated.values.max())),
        raters=np.bincount(rated.items, minlength=rated.item_count).astype(np.int32),
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class RatingScorer(Scorer):
    """A subclass supplies `estimate` and `score_similar`.

    The highest predictions go to obscure items that a few people loved, and make poor lists. So an
    item scores the chance that the user would rate it above the mean, times a weight for how
    widely it is rated.
    """

    mean: float
    spread: float
    lowest: float
    highest: float
    raters: Array

    @abstractmethod
    def estimate(self, rated: Histories) -> Array:
        """Each row's rating of every item, on the dataset's scale but not clipped to it.

        `rated` holds only ratings, one for each item at most. A row may be empty.
        """

    def estimate_pairs(self, rated: Histories, rows: Array, items: Array, times: Array) -> Array:
        """Override this where single cells are cheaper than whole rows, or depend on the time.

        `rows` are sorted.
        """
        cells: Array = self.estimate(rated)[rows, items]
        return cells

    def predict(
        self, histories: Histories, rows: Array, items: Array, times: Array | None = None
    ) -> Array:
        """The rating that history `rows[n]` would give `items[n]`, which is -1 if unknown.

        Without `times`, or where one is `NO_TIME`, the prediction is for now.
        """
        times = np.full(len(rows), NO_TIME) if times is None else times
        rated = _newest(latest_ratings(histories))
        excess = np.bincount(rated.rows, rated.values - self.mean, minlength=len(rated))
        usual = self.mean + excess / (np.diff(rated.offsets) + _RATINGS_OF_PRIOR)
        predictions: Array = usual[rows].astype(np.float32)

        known = np.flatnonzero(items >= 0)
        known = known[np.argsort(rows[known], kind="stable")]
        size = max(1, _ESTIMATES_A_BLOCK // len(self.raters))
        starts = range(0, len(rated), size)
        blocks = np.split(known, np.searchsorted(rows[known], starts[1:]))
        for start, cells in zip(starts, blocks, strict=False):
            if len(cells):
                asked = rows[cells] - start, items[cells], times[cells]
                predictions[cells] = self.estimate_pairs(rated.slice(start, start + size), *asked)
        return predictions.clip(self.lowest, self.highest)

    def score_items(self, histories: Histories) -> Array:
        rated = _newest(self._with_implied_ratings(histories))
        estimates = self.estimate(rated).clip(self.lowest, self.highest)
        above_usual = (estimates - self.mean) * (_STEEPNESS / self.spread)
        scores: Array = (self._reach / (1 + np.exp(-above_usual.clip(-60)))).astype(np.float32)
        scores[:, ~self.is_known] = -np.inf
        scores[np.diff(rated.offsets) == 0] = -np.inf
        return scores

    def _standard(self, ratings: Array) -> Array:
        return (ratings - np.float32(self.mean)) / np.float32(self.spread)

    def _on_scale(self, standard: Array) -> Array:
        return self.mean + self.spread * standard

    @cached_property
    def _reach(self) -> Array:
        reach: Array = np.sqrt(np.maximum(self.raters, 1) / self.raters.max(), dtype=np.float32)
        return reach

    @cached_property
    def is_known(self) -> Array:
        """Which items the model can place. Lists leave the others to popularity."""
        return self.raters > 0

    def _with_implied_ratings(self, histories: Histories) -> Histories:
        """For lists, an item that was liked in another way counts as rated well."""
        is_rating = histories.kinds == Kind.RATING
        if is_rating.all():
            return latest_ratings(histories)
        keys = histories.keys
        is_implied = np.isin(keys, histories.liked.keys) & ~np.isin(keys, keys[is_rating])
        well = np.float32(min(self.mean + self.spread, self.highest))
        values = np.where(is_rating, histories.values, well)
        as_ratings = replace(histories, values=values, kinds=np.full(len(keys), Kind.RATING, "i1"))
        return latest_ratings(as_ratings.where(is_rating | is_implied))


def _newest(rated: Histories) -> Histories:
    if np.diff(rated.offsets).max(initial=0) <= FOLD_IN_RATINGS:
        return rated
    places_from_end = rated.offsets[rated.rows + 1] - np.arange(len(rated.items))
    return rated.where(places_from_end <= FOLD_IN_RATINGS)
