"""One exam for a model: what it may train on, what it is shown, and what it should find."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recengine.arrays import Array, offsets_of
from recengine.data.dataset import Dataset
from recengine.data.histories import Histories
from recengine.data.pairs import Pairs
from recengine.data.ratings import has_ratings, latest_ratings


@dataclass(frozen=True, eq=False)
class HiddenRatings:
    """Each row of `hidden` holds ratings, high and low, to predict from that row of `shown`."""

    shown: Histories
    hidden: Histories
    users: Array
    """Whose each row is."""

    @classmethod
    def of(
        cls, shown: Histories, held_out: Histories, most_users: int | None, rng: np.random.Generator
    ) -> Self | None:
        """The ratings in `held_out` of items that their users had not rated in `shown`, if any."""
        if not has_ratings(held_out):
            return None
        rated = latest_ratings(held_out)
        hidden = rated.where(~is_among(rated.keys, latest_ratings(shown).keys))
        users = sample(np.flatnonzero(np.diff(hidden.offsets)), most_users, rng)
        return cls(shown.take(users), hidden.take(users), users) if len(users) else None


@dataclass(frozen=True, eq=False)
class Fold:
    """`shown`, `hidden` and `users` have a row for each list that the model must make."""

    train: Dataset
    shown: Histories
    hidden: Pairs
    users: Array
    candidates: Array | None = None
    """Marks the items that the lists are made from, if not all."""
    ratings: HiddenRatings | None = None
    exclude_seen: bool = True
    """Whether the lists leave out what their rows of `shown` hold."""

    @classmethod
    def of(
        cls,
        train: Dataset,
        held_out: Histories,
        most_lists: int | None,
        rng: np.random.Generator,
        shown: Histories | None = None,
    ) -> Self:
        """A list for each user who likes something in `held_out` that they had not seen in `shown`,
        which by default is the training events."""
        shown, liked = train.histories if shown is None else shown, held_out.liked
        hidden = liked.where(~is_among(liked.keys, shown.pairs.keys))
        users = sample(np.flatnonzero(hidden.lengths), most_lists, rng)
        hidden = hidden.where(np.isin(hidden.rows, users))
        offsets = offsets_of(hidden.lengths[users])
        hidden = Pairs(offsets, hidden.columns, hidden.strengths, hidden.width)
        ratings = HiddenRatings.of(shown, held_out, most_lists, rng)
        return cls(train, shown.take(users), hidden, users, ratings=ratings)

    def __len__(self) -> int:
        return len(self.users)

    @property
    def is_informative(self) -> bool:
        """Whether a personal model could do better or worse on it than another."""
        has_history = self.shown.liked.lengths > 0
        return bool(has_history.any() and len(self.train.histories.liked.columns))

    def describe(self) -> dict[str, int]:
        hidden_items = np.unique(self.hidden.columns)
        trained_items = np.bincount(self.train.histories.items, minlength=self.hidden.width) > 0
        return {
            "trainingEvents": self.train.event_count,
            "users": len(np.unique(self.users)),
            "lists": len(self),
            "hiddenItems": len(self.hidden.columns),
            "coldUsers": len(np.unique(self.users[np.diff(self.shown.offsets) == 0])),
            "coldItems": int((~trained_items[hidden_items]).sum()),
        } | ({"hiddenRatings": len(self.ratings.hidden.items)} if self.ratings else {})


def is_among(keys: Array, others: Array) -> Array:
    """As `np.isin`, which hashes a million keys many times more slowly than they can be sorted."""
    ordered = np.append(np.sort(others), -1)
    found: Array = ordered[np.searchsorted(ordered[:-1], keys)] == keys
    return found


def sample(values: Array, most: int | None, rng: np.random.Generator) -> Array:
    """At most this many of the sorted values, still sorted."""
    if most is None or len(values) <= most:
        return values
    return np.sort(rng.choice(values, most, replace=False))
