"""The best few items for one request, under a mask and a booster's weights."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from recengine.arrays import Array
from recengine.data.histories import Histories
from recengine.kernels.top_k import select_top
from recengine.scoring.base import Scorer

Shortlist: TypeAlias = Callable[[int, Array, Array | None], tuple[Array, Array]]
"""Takes a count, the allowed positions and their weights; gives positions and scores, best first.

The mask and the weights may go on beyond the positions that have scores.
"""


def boosted(scores: Array, weights: Array | None) -> Array:
    """A weight above 1 always helps, so it divides a negative score."""
    if weights is None:
        return scores
    with np.errstate(all="ignore"):
        weights = weights[: len(scores)]
        return np.where(scores > 0, scores * weights, scores / weights)


def from_scores(scores: Array) -> Shortlist:
    def shortlist(count: int, allowed: Array, weights: Array | None) -> tuple[Array, Array]:
        count = min(count, len(scores))
        positions, best = np.empty((1, count), np.int32), np.empty((1, count), np.float32)
        select_top(boosted(scores, weights)[None], allowed, positions, best)
        found = np.count_nonzero(positions >= 0)
        return positions[0, :found], best[0, :found]

    return shortlist


class Shortlister:
    """Scores every item. Subclasses give the same answers with less work."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer

    def for_history(self, history: Histories) -> Shortlist:
        return from_scores(self.scorer.score_items(history)[0])

    def similar_to(self, item: int) -> Shortlist:
        return from_scores(self.scorer.score_similar(np.array([item]))[0])


def shortlister_for(scorer: Scorer) -> Shortlister:
    return Shortlister(scorer)
