"""Ways to hold data out. Each is applied twice: for the test fold, and in the rest for validation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from pydantic import Field, model_validator

from recengine.arrays import Array, offsets_of
from recengine.data.dataset import Dataset
from recengine.data.histories import NO_TIME, Histories
from recengine.data.pairs import Pairs
from recengine.data.ratings import has_times, latest_ratings
from recengine.errors import InvalidInputError
from recengine.evaluation.folds import Fold, HiddenRatings, is_among, sample
from recengine.options import Options

Method: TypeAlias = Literal["users", "time", "next-click", "leave-last-out", "random", "cold-items"]

_DEFAULT_SHARE = 0.1
_DEFAULT_REPEATS = 10
# A default split is passed over for the next one if it leaves fewer users with a history than this.
_ENOUGH_USERS = 30


class Split(Options):
    method: Method | None = None
    """By default `time` if most events have timestamps, otherwise `users`; or, where that leaves
    too little to measure, the next of those and `random`."""
    share: Annotated[float, Field(gt=0, le=0.5)] | None = None
    """How much is held out (0.1): of users, of the latest events, of pairs, or of items."""
    repeats: Annotated[int, Field(ge=1, le=100)] | None = None
    """For `users` and `next-click`: how many of a user's items are hidden, one at a time (10)."""
    max_lists: Annotated[int, Field(ge=100)] = 20_000
    """Where a fold would need more lists than this, a fixed sample of its users is scored."""

    @model_validator(mode="after")
    def _check_options_apply(self) -> Self:
        if self.repeats and self.method not in ("users", "next-click"):
            raise ValueError("repeats applies only to the methods 'users' and 'next-click'")
        if self.share and self.method == "leave-last-out":
            raise ValueError("share does not apply to the method 'leave-last-out'")
        return self

    @property
    def hides_only_likes(self) -> bool:
        """The ratings of what such a split hides would flatter a high guess, so it keeps none."""
        return self.method in ("leave-last-out", "next-click")


@dataclass(frozen=True)
class Folds:
    method: Method
    validation: Fold
    test: Fold

    def describe(self) -> dict[str, Any]:
        folds = {"validation": self.validation.describe(), "test": self.test.describe()}
        return {"method": self.method, **folds}


def make_folds(data: Dataset, split: Split, seed: int) -> Folds:
    usable: list[Folds] = []
    for method in [split.method] if split.method else _default_methods(data):
        rng = np.random.default_rng(seed)
        test = _SPLITTERS[method](data, split, rng)
        validation = _SPLITTERS[method](test.train, split, rng)
        if test.is_informative and validation.is_informative:
            usable.append(Folds(method, validation, test))
            if _users_with_history(validation) >= _ENOUGH_USERS:
                return usable[-1]
    if usable:
        return max(usable, key=lambda folds: _users_with_history(folds.validation))
    raise InvalidInputError(
        f"These {data.event_count:,} interactions leave nothing to measure a model on: tuning needs "
        "users who like several items, so that some can be held out. Add interactions, choose "
        "another split method, or train a model without tuning."
    )


def _default_methods(data: Dataset) -> list[Method]:
    mostly_timed = 2 * np.count_nonzero(data.histories.times != NO_TIME) > data.event_count
    return ["time", "users", "random"] if mostly_timed else ["users", "random"]


def _users_with_history(fold: Fold) -> int:
    return len(np.unique(fold.users[fold.shown.liked.lengths > 0]))


def _held_out_count(available: int, split: Split) -> int:
    return min(available, max(1, round(available * (split.share or _DEFAULT_SHARE))))


def _by_users(data: Dataset, split: Split, rng: np.random.Generator) -> Fold:
    """Thesis 4.2: the model never trains on these users, and finds each hidden item from the rest."""
    repeats = split.repeats or _DEFAULT_REPEATS
    eligible = np.flatnonzero(data.histories.liked.lengths >= 2)
    count = min(_held_out_count(len(eligible), split), split.max_lists // repeats)
    users = sample(eligible, count, rng)
    held_out = data.histories.take(users)

    liked = held_out.liked
    chosen = _some_of_each_row(liked, repeats, rng)
    rows, items = liked.rows[chosen], liked.columns[chosen]
    hidden = Pairs(np.arange(len(items) + 1), items, liked.strengths[chosen], liked.width)
    train = data.where(~np.isin(data.histories.rows, users))
    ratings = _ratings_in_turn(held_out, users, repeats, rng)
    return Fold(train, _each_without(held_out, rows, items), hidden, users[rows], ratings=ratings)


def _ratings_in_turn(
    held_out: Histories, users: Array, repeats: int, rng: np.random.Generator
) -> HiddenRatings | None:
    rated = latest_ratings(held_out)
    if not len(rated.items):
        return None
    chosen = _some_of_each_row(rated, repeats, rng)
    columns = {name: column[chosen] for name, column in rated.columns.items()}
    offsets = np.arange(len(chosen) + 1)
    hidden = Histories.from_sorted(offsets, rated.item_count, rated.feedback, **columns)
    rows = rated.rows[chosen]
    return HiddenRatings(_each_without(held_out, rows, hidden.items), hidden, users[rows])


def _some_of_each_row(entries: Pairs | Histories, most: int, rng: np.random.Generator) -> Array:
    rows = entries.rows
    shuffled = np.lexsort((rng.random(len(rows)), rows))
    chosen: Array = shuffled[np.arange(len(rows)) - entries.offsets[rows] < most]
    return chosen


def _each_without(histories: Histories, rows: Array, items: Array) -> Histories:
    shown = histories.take(rows)
    return shown.where(shown.items != items[shown.rows])


def _by_time(data: Dataset, split: Split, rng: np.random.Generator) -> Fold:
    """A service knows a newcomer from their first click, so the earlier half of theirs is shown.

    Without it they would all get the popular items, from any model, and most late users are new.
    """
    histories, is_late = data.histories, _latest_events(data, split, "time")
    train = data.where(~is_late)
    is_newcomer = train.histories.liked.lengths == 0
    is_hidden = is_late.copy()
    is_hidden[is_late] = _in_later_half(histories.where(is_late))
    is_hidden |= is_late & ~is_newcomer[histories.rows]
    shown, held_out = histories.where(~is_hidden), histories.where(is_hidden)
    return Fold.of(train, held_out, split.max_lists, rng, shown)


def _by_next_click(data: Dataset, split: Split, rng: np.random.Generator) -> Fold:
    """Late clicks are found one at a time from all that their users did before, repeats included."""
    histories, is_late = data.histories, _latest_events(data, split, "next-click")
    rows, times = histories.rows, histories.times
    alone = replace(histories, offsets=np.arange(len(rows) + 1), properties=None)
    is_asked = is_late & (times > times[histories.offsets[rows]]) & (alone.liked.lengths > 0)

    asked = _some_of_each_row(histories.where(is_asked), split.repeats or _DEFAULT_REPEATS, rng)
    events = sample(np.sort(np.flatnonzero(is_asked)[asked]), split.max_lists, rng)
    shown = histories.take(rows[events])
    shown = shown.where(shown.times < times[events][shown.rows])
    hidden = alone.take(events).liked
    return Fold(data.where(~is_late), shown, hidden, rows[events], exclude_seen=False)


def _latest_events(data: Dataset, split: Split, method: Method) -> Array:
    times = _times(data, method)
    place = len(times) - _held_out_count(len(times), split)
    is_late = times >= np.partition(times, place)[place] if len(times) else np.zeros(0, bool)
    is_timed_late: Array = is_late & (times != NO_TIME)
    return is_timed_late


def _in_later_half(histories: Histories) -> Array:
    """Of each row's instants, so that a basket stays whole. An odd one out counts as later."""
    rows = histories.rows
    opens = (np.diff(histories.times, prepend=NO_TIME) != 0) | (np.diff(rows, prepend=-1) != 0)
    instants = offsets_of(opens)
    bounds = instants[histories.offsets]
    is_later: Array = 2 * instants[1:] > (bounds[:-1] + bounds[1:])[rows]
    return is_later


def _leaving_last_out(data: Dataset, split: Split, rng: np.random.Generator) -> Fold:
    """Each user's last newly met item that they like, and all that they did from then on."""
    histories, times = data.histories, _times(data, "leave-last-out")
    rows, keys = histories.rows, histories.keys
    # Events with equal times are stored in item order, which must not decide what is last.
    order = np.lexsort((rng.random(len(times)), times, rows))
    distinct, first_places = np.unique(keys[order], return_index=True)
    liked = histories.liked
    liked_places = first_places[np.searchsorted(distinct, liked.keys)]
    last_places = np.zeros(len(histories), np.int64)
    np.maximum.at(last_places, liked.rows, liked_places)
    is_late = np.empty(len(times), bool)
    is_late[order] = (np.arange(len(times)) >= last_places[rows]) & (liked.lengths >= 2)[rows]
    return replace(_hiding(data, is_late, split, rng), ratings=None)


def _at_random(data: Dataset, split: Split, rng: np.random.Generator) -> Fold:
    """Whole pairs are hidden, or a repeated event would give the answer away."""
    pairs = data.histories.pairs
    is_eligible, is_liked = (data.histories.liked.lengths >= 2)[pairs.rows], pairs.strengths > 0
    groups = (pairs.keys[is_eligible & in_group] for in_group in (is_liked, ~is_liked))
    hidden = [sample(keys, _held_out_count(len(keys), split), rng) for keys in groups]
    return _hiding(data, is_among(data.histories.keys, np.concatenate(hidden)), split, rng)


def _by_items(data: Dataset, split: Split, rng: np.random.Generator) -> Fold:
    """The model sees no event of these items, and must order them, and only them, by content."""
    liked = np.unique(data.histories.liked.columns)
    is_cold = np.zeros(len(data.items), bool)
    is_cold[sample(liked, _held_out_count(len(liked), split), rng)] = True
    return replace(_hiding(data, is_cold[data.histories.items], split, rng), candidates=is_cold)


def _times(data: Dataset, method: Method) -> Array:
    if data.event_count and not has_times(data.histories):
        raise InvalidInputError(
            f"The split method {method!r} needs timestamps, and no event has one. "
            "Choose 'users' or 'random'."
        )
    return data.histories.times


def _hiding(data: Dataset, events: Array, split: Split, rng: np.random.Generator) -> Fold:
    return Fold.of(data.where(~events), data.histories.where(events), split.max_lists, rng)


_SPLITTERS: dict[Method, Callable[[Dataset, Split, np.random.Generator], Fold]] = {
    "users": _by_users,
    "time": _by_time,
    "next-click": _by_next_click,
    "leave-last-out": _leaving_last_out,
    "random": _at_random,
    "cold-items": _by_items,
}
