"""From scores to full lists: the model's choices first, then the most popular of the rest."""

from typing import NamedTuple

import numpy as np

from recengine.arrays import Array
from recengine.data.pairs import Pairs
from recengine.kernels.top_k import select_top


class Ranking(NamedTuple):
    """A row for each list, best first. Items are -1 once nothing eligible is left."""

    items: Array
    scores: Array
    from_model: Array
    """How many of each row's items the model chose; the others score their popularity."""


def rank(
    scores: Array,
    popularity: Array,
    count: int,
    excluded: Pairs | None = None,
    allowed: Array | None = None,
) -> Ranking:
    """The best `count` items of each row that are allowed and not excluded. Overwrites `scores`."""
    if allowed is None:
        allowed = np.ones(len(popularity), bool)
    count = min(count, len(popularity))
    items, best = _top(scores, count, excluded, allowed)
    from_model = (items >= 0).sum(axis=1)

    if len(short := np.flatnonzero(from_model < count)):
        # A short list holds every item that the model scored, so only the others can fill it.
        spare = np.where(scores[short] > -np.inf, np.float32(-np.inf), popularity)
        spare_items, spare_scores = _top(spare, count, excluded and excluded.take(short), allowed)
        places = np.arange(count) - from_model[short, None]
        rows, columns = np.nonzero(places >= 0)
        items[short[rows], columns] = spare_items[rows, places[rows, columns]]
        best[short[rows], columns] = spare_scores[rows, places[rows, columns]]
    return Ranking(items, best, from_model)


def _top(scores: Array, count: int, excluded: Pairs | None, allowed: Array) -> tuple[Array, Array]:
    if excluded is not None:
        scores[excluded.rows, excluded.columns] = -np.inf
    items = np.empty((len(scores), count), np.int32)
    best = np.empty((len(scores), count), np.float32)
    select_top(scores, allowed, items, best)
    return items, best
