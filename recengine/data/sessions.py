"""Users' events cut into sessions: the runs of clicks that a sequence model reads."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recengine.arrays import Array, offsets_of, owners_of, select_runs
from recengine.data.histories import NO_SESSION, NO_TIME, Histories

_MICROSECONDS_A_MINUTE = 60_000_000


@dataclass(frozen=True, eq=False)
class Sessions:
    """Session s holds the clicks from `offsets[s]` up to `offsets[s + 1]`, oldest first."""

    offsets: Array
    items: Array
    times: Array

    @classmethod
    def of(cls, histories: Histories, gap_minutes: float) -> Self:
        """Every session. Events without a session id are cut at each pause over `gap_minutes`."""
        clicks = _clicks(histories)
        labels = _labels(clicks, gap_minutes)
        order = np.argsort(labels, kind="stable")
        lengths = np.unique(labels, return_counts=True)[1]
        return cls(offsets_of(lengths), clicks.items[order], clicks.times[order])

    @classmethod
    def latest(cls, histories: Histories, gap_minutes: float, known: Array) -> Self:
        """For each history, the `known` items of the last session that has any. It may be empty."""
        clicks = _clicks(histories)
        labels, rows = _labels(clicks, gap_minutes), clicks.rows
        events = np.flatnonzero(known[clicks.items])
        last = np.zeros(len(clicks), np.intp)
        np.maximum.at(last, rows[events], events)
        events = events[labels[events] == labels[last[rows[events]]]]
        lengths = np.bincount(rows[events], minlength=len(clicks))
        return cls(offsets_of(lengths), clicks.items[events], clicks.times[events])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def transition_count(self) -> int:
        """How many clicks follow another."""
        return len(self.items) - int(np.count_nonzero(np.diff(self.offsets)))

    def shuffled(self, rng: np.random.Generator) -> Self:
        """The sessions in a random order, and so the clicks of one instant, such as a basket's.

        Those are stored by item number, which is nothing for a model to learn.
        """
        offsets, events = select_runs(self.offsets, rng.permutation(len(self)))
        is_later = np.diff(self.times[events], prepend=NO_TIME) != 0
        is_later[offsets[:-1]] = True
        if not is_later.all():
            events = events[np.argsort(np.cumsum(is_later) + rng.random(len(events)))]
        return type(self)(offsets, self.items[events], self.times[events])

    def transitions(self) -> tuple[Array, Array, Array]:
        """Each click that has a next one, that next one, and whether it opens its session."""
        owners = owners_of(self.offsets)
        events = np.flatnonzero(owners[:-1] == owners[1:])
        return self.items[events], self.items[events + 1], events == self.offsets[owners[events]]


def _clicks(histories: Histories) -> Histories:
    """The events of liked items, except those whose kind counts for nothing."""
    counts = np.array(histories.feedback.weights_by_kind)[histories.kinds] > 0
    if len(histories.liked.columns) < len(histories.pairs.columns):
        counts &= np.isin(histories.keys, histories.liked.keys)
    return histories if counts.all() else histories.where(counts)


def _labels(clicks: Histories, gap_minutes: float) -> Array:
    """A number for each event, equal within a session. Sessions with ids may interleave."""
    rows = clicks.rows.astype(np.int64)
    labels: Array = rows << 32 | clicks.sessions
    nameless = np.flatnonzero(clicks.sessions == NO_SESSION)
    pauses = np.diff(clicks.times[nameless], prepend=NO_TIME)
    opens = pauses > gap_minutes * _MICROSECONDS_A_MINUTE
    opens |= np.diff(rows[nameless], prepend=-1) != 0
    labels[nameless] = -np.cumsum(opens.astype(np.int64))
    return labels
