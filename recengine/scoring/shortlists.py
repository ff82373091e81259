"""The best few items for one request, under a mask and a booster's weights."""

import threading
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from cachetools import LRUCache, cachedmethod

from recengine.arrays import Array, unit_rows
from recengine.data.histories import Histories
from recengine.kernels.top_k import SKETCH_STEPS, boost, select_top, select_top_products
from recengine.scoring.base import Scorer
from recengine.scoring.factors import FactorScorer

Shortlist: TypeAlias = Callable[[int, Array, Array | None], tuple[Array, Array]]
"""Takes a count, the allowed positions and their weights; gives positions and scores, best first.

The mask and the weights may go on beyond the positions that have scores.
"""


_NEIGHBOURS = 64
_REMEMBERED_ITEMS = 50_000
_NO_WEIGHTS = np.zeros(0, np.float32)


def _found(positions: Array, scores: Array) -> tuple[Array, Array]:
    found = np.count_nonzero(positions >= 0)
    return positions[:found], scores[:found]


def from_scores(scores: Array) -> Shortlist:
    def shortlist(count: int, allowed: Array, weights: Array | None) -> tuple[Array, Array]:
        boosted = scores
        if weights is not None:
            boosted = np.empty_like(scores)
            boost(scores, weights, boosted)
        count = min(count, len(scores))
        positions, best = np.empty((1, count), np.int32), np.empty((1, count), np.float32)
        select_top(boosted[None], allowed, positions, best)
        return _found(positions[0], best[0])

    return shortlist


NO_OPINION = from_scores(np.zeros(0, np.float32))


class Shortlister:
    """Scores every item. Subclasses give the same answers with less work."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self._remembered: LRUCache[Any, Any] = LRUCache(_REMEMBERED_ITEMS)
        self._lock = threading.Lock()

    def for_history(self, history: Histories) -> Shortlist:
        return from_scores(self.scorer.score_items(history)[0])

    def similar_to(self, item: int) -> Shortlist:
        def shortlist(count: int, allowed: Array, weights: Array | None) -> tuple[Array, Array]:
            if weights is None and count <= _NEIGHBOURS:
                positions, scores = self._neighbours(item)
                places = np.flatnonzero(allowed[positions])[:count]
                if len(places) == count or len(positions) < _NEIGHBOURS:
                    return positions[places], scores[places]
            return from_scores(self.scorer.score_similar(np.array([item]))[0])(
                count, allowed, weights
            )

        return shortlist

    @cachedmethod(lambda self: self._remembered, lock=lambda self: self._lock)
    def _neighbours(self, item: int) -> tuple[Array, Array]:
        """They depend on the model alone, and a shop's visitors look at the same items."""
        scores = self.scorer.score_similar(np.array([item]))[0]
        return from_scores(scores)(_NEIGHBOURS, np.ones(len(scores), bool), None)


class _NormShortlister(Shortlister):
    """Keeps sketches of the vectors in the order of their norms, and so scores only the longer ones."""

    def __init__(self, scorer: FactorScorer) -> None:
        super().__init__(scorer)
        self._factors = scorer
        known = np.flatnonzero(scorer.known)
        norms = np.linalg.norm(scorer.vectors, axis=1)
        self._items = known[np.argsort(-norms[known])].astype(np.int32)
        self._norms = norms[self._items]
        self._sketches = (
            (unit_rows(scorer.vectors) * SKETCH_STEPS).round().astype(np.int8)[self._items]
        )

    def for_history(self, history: Histories) -> Shortlist:
        liked = self._factors.usable_likes(history)
        if not len(liked.columns):
            return NO_OPINION
        query = self._factors.fold_in(liked)[0]
        scanned = query, self._factors.vectors, self._sketches, self._norms, self._items

        def shortlist(count: int, allowed: Array, weights: Array | None) -> tuple[Array, Array]:
            positions, best = np.empty(count, np.int32), np.empty(count, np.float32)
            weights, heaviest = (_NO_WEIGHTS, 1.0) if weights is None else (weights, weights.max())
            select_top_products(*scanned, allowed, weights, heaviest, positions, best)
            return _found(positions, best)

        return shortlist


def shortlister_for(scorer: Scorer) -> Shortlister:
    if isinstance(scorer, FactorScorer) and scorer.score == "dot":
        return _NormShortlister(scorer)
    return Shortlister(scorer)
