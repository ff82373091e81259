"""The best few items for one request, under a mask and a booster's weights."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import TypeAlias

import numpy as np
from cachetools import LRUCache

from recengine.arrays import Array, unit_rows
from recengine.data.histories import Histories
from recengine.kernels.simd import LANES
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
        self._remembered: LRUCache[int, tuple[Array, Array]] = LRUCache(_REMEMBERED_ITEMS)
        self._lock = threading.Lock()

    def for_history(self, history: Histories) -> Shortlist:
        return from_scores(self.scorer.score_items(history)[0])

    def similar_to(self, item: int) -> Shortlist:
        def shortlist(count: int, allowed: Array, weights: Array | None) -> tuple[Array, Array]:
            if weights is None and count <= _NEIGHBOURS:
                positions, scores = self._neighbours(item, len(allowed))
                places = np.flatnonzero(allowed[positions])[:count]
                if len(places) == count or len(positions) < _NEIGHBOURS:
                    return positions[places], scores[places]
            return self._scan_similar(item)(count, allowed, weights)

        return shortlist

    def _neighbours(self, item: int, size: int) -> tuple[Array, Array]:
        """They depend on the model alone, and a shop's visitors look at the same items."""
        with self._lock:
            found = self._remembered.get(item)
        if found is None:
            found = self._scan_similar(item)(_NEIGHBOURS, np.ones(size, bool), None)
            with self._lock:
                self._remembered[item] = found
        return found

    def _scan_similar(self, item: int) -> Shortlist:
        return from_scores(self.scorer.score_similar(np.array([item]))[0])


class _SketchedVectors:
    """Vectors, and sketches of the known ones in the order of their norms."""

    def __init__(self, vectors: Array, known: Array) -> None:
        norms, items = np.linalg.norm(vectors, axis=1), np.flatnonzero(known)
        items = items[np.argsort(-norms[items])].astype(np.int32)
        sketches = (unit_rows(vectors) * SKETCH_STEPS).round().astype(np.int8)[items]
        self.vectors = vectors
        self._scanned = vectors, sketches, norms[items], items

    def products_with(self, query: Array) -> Shortlist:
        def shortlist(count: int, allowed: Array, weights: Array | None) -> tuple[Array, Array]:
            positions, best = np.empty(count, np.int32), np.empty(count, np.float32)
            weights, heaviest = (_NO_WEIGHTS, 1.0) if weights is None else (weights, weights.max())
            select_top_products(query, *self._scanned, allowed, weights, heaviest, positions, best)
            return _found(positions, best)

        return shortlist


class FactorShortlister(Shortlister):
    def __init__(self, scorer: FactorScorer) -> None:
        super().__init__(scorer)
        self._factors = scorer
        self._vectors = _SketchedVectors(scorer.vectors, scorer.known)

    @cached_property
    def _directions(self) -> _SketchedVectors:
        plain = self._factors.item_factors
        padded = np.pad(unit_rows(plain), ((0, 0), (0, -plain.shape[1] % LANES)))
        return _SketchedVectors(padded, self._factors.known)

    def for_history(self, history: Histories) -> Shortlist:
        return self.for_histories(history)[0]

    def for_histories(self, histories: Histories) -> list[Shortlist]:
        """Ten cost little more than one, as most of the time goes on calling NumPy."""
        liked = self._factors.usable_likes(histories)
        rows = zip(self._factors.fold_in(liked), liked.lengths.tolist(), strict=True)
        return [self._vectors.products_with(user) if likes else NO_OPINION for user, likes in rows]

    def _scan_similar(self, item: int) -> Shortlist:
        if not self._factors.known[item]:
            return NO_OPINION
        return self._directions.products_with(self._directions.vectors[item])


def shortlister_for(scorer: Scorer) -> Shortlister:
    # A subclass that scores in its own way must be asked in full.
    if (
        isinstance(scorer, FactorScorer)
        and type(scorer).score_items is FactorScorer.score_items
        and scorer.score == "dot"
    ):
        return FactorShortlister(scorer)
    return Shortlister(scorer)
