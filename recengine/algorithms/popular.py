"""Popularity: the same list for everyone, ordered by how many users like each item."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from recengine.algorithms.base import Algorithm, Finished, Need, Params, Searched
from recengine.arrays import Array
from recengine.data.dataset import Dataset
from recengine.data.histories import MICROSECONDS_A_DAY, Histories
from recengine.data.ratings import has_times
from recengine.parallel.pool import Pool
from recengine.scoring.popularity import PopularityScorer
from recengine.search.ranges import Interval, Range


class PopularParams(Params):
    half_life_days: Annotated[
        float | None, Field(gt=0), Searched(Interval(low=1, high=3650, log=True))
    ] = None
    """A like counts half after this long. Needs timestamps; without it, likes never fade."""

    def needs(self) -> tuple[Need, ...]:
        return ("order",) if self.half_life_days else ()

    @classmethod
    def search_ranges(cls, fixed: Mapping[str, Any], data: Dataset | None) -> dict[str, Range]:
        can_fade = data is None or has_times(data.histories)
        return super().search_ranges(fixed, data) if can_fade else {}


def popularity(histories: Histories, half_life_days: float | None = None) -> Array:
    """The share of users who like each item."""
    liked = histories.liked
    if half_life_days is None:
        counts: Array = np.zeros(liked.width)
        np.add.at(counts, liked.columns, 1.0)  # bincount would copy the columns to 64 bits
    else:
        keys, from_end = np.unique(histories.keys[::-1], return_index=True)
        latest = histories.times[::-1][from_end[np.searchsorted(keys, liked.keys)]]
        ages = (latest.max(initial=0) - latest) / MICROSECONDS_A_DAY
        # The floor keeps long-faded items in the order of their counts.
        weights = np.maximum(0.5 ** (ages / half_life_days), 1e-20)
        counts = np.bincount(liked.columns, weights, minlength=liked.width)
    return (counts / max(len(liked), 1)).astype(np.float32)


def _train(data: Dataset, params: PopularParams, pool: Pool, seed: int) -> Finished:
    return Finished(PopularityScorer(popularity(data.histories, params.half_life_days)))


POPULAR = Algorithm(
    name="popular",
    summary="The most liked items, optionally favouring recent likes. Not personal.",
    params=PopularParams,
    trainer=_train,
    memory=lambda data, params: (40 if params.half_life_days else 8) * data.event_count,
)
