"""Explicit ratings: the part of histories that rating models learn from."""

import numpy as np

from recengine.data.feedback import Kind
from recengine.data.histories import NO_TIME, Histories
from recengine.data.pairs import Pairs


def has_ratings(histories: Histories) -> bool:
    return bool((histories.kinds == Kind.RATING).any())


def has_times(histories: Histories) -> bool:
    return bool((histories.times != NO_TIME).any())


def latest_ratings(histories: Histories) -> Histories:
    """The same rows, with one event for each rated item: its latest rating, however low."""
    is_rating = histories.kinds == Kind.RATING
    rated = histories if is_rating.all() else histories.where(is_rating)
    if len(rated.pairs.columns) == len(rated.items):
        return rated
    from_end = np.unique(rated.keys[::-1], return_index=True)[1]
    is_last = np.zeros(len(rated.items), bool)
    is_last[-1 - from_end] = True
    return rated.where(is_last)


def rating_pairs(histories: Histories) -> Pairs:
    """`latest_ratings` as sparse rows, whose `strengths` are the ratings: zero is a rating too."""
    rated = latest_ratings(histories)
    return Pairs(rated.offsets, rated.items, np.ascontiguousarray(rated.values), rated.item_count)
