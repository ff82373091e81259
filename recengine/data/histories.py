"""Events grouped by user: what models train on, and what a scorer is asked about."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from recengine.arrays import Array, offsets_of, owners_of, select_runs
from recengine.data.feedback import Feedback, Kind
from recengine.data.pairs import Pairs
from recengine.data.properties import Properties
from recengine.kernels.pairs import fold_events

NO_TIME = -1
NO_SESSION = -1
MICROSECONDS_A_DAY = 86_400_000_000

# Each event column's type, and its value where the source has no such column.
_COLUMNS: dict[str, tuple[type, int]] = {
    "items": (np.int32, 0),
    "values": (np.float32, 1),
    "kinds": (np.int8, Kind.DETAIL_VIEW),
    "times": (np.int64, NO_TIME),
    "sessions": (np.int32, NO_SESSION),
}


@dataclass(frozen=True, eq=False)
class Histories:
    """Row r holds the events from `offsets[r]` up to `offsets[r + 1]`, ordered by time, then item.

    Times are microseconds since 1970, and events without one come first. Values are raw: a count, a
    quantity, a rating or a portion, according to the kind.
    """

    offsets: Array
    items: Array
    values: Array
    kinds: Array
    times: Array
    sessions: Array
    item_count: int
    feedback: Feedback
    properties: Properties | None = None
    """Of each row's user, if any are known."""

    @classmethod
    def from_sorted(
        cls, offsets: Array, item_count: int, feedback: Feedback, **columns: Array
    ) -> Self:
        """From columns that are already in order. Missing ones take no memory."""
        complete: dict[str, Any] = {
            name: np.asarray(columns[name], dtype)
            if name in columns
            else np.ndarray(offsets[-1], dtype, buffer=dtype(default), strides=(0,))
            for name, (dtype, default) in _COLUMNS.items()
        }
        return cls(offsets.astype(np.int64), item_count=item_count, feedback=feedback, **complete)

    @classmethod
    def from_events(
        cls, users: Array, shape: tuple[int, int], feedback: Feedback, **columns: Array
    ) -> Self:
        """From columns in any order; `users` holds each event's row."""
        order = np.argsort(users.astype(np.int64) * shape[1] + columns["items"], kind="stable")
        if "times" in columns and (columns["times"] != NO_TIME).any():
            order = order[np.lexsort((columns["times"][order], users[order]))]
        ordered = {name: column[order] for name, column in columns.items()}
        offsets = offsets_of(np.bincount(users, minlength=shape[0]))
        return cls.from_sorted(offsets, shape[1], feedback, **ordered)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def rows(self) -> Array:
        """The row of each event."""
        return owners_of(self.offsets)

    @property
    def keys(self) -> Array:
        """The key in `pairs` of each event."""
        return self.rows.astype(np.int64) * self.item_count + self.items

    @property
    def columns(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in _COLUMNS}

    @cached_property
    def pairs(self) -> Pairs:
        """Everything seen. A pair's strength is log2(1 + the weighted sum of its events)."""
        size = len(self.items)
        offsets = np.empty_like(self.offsets)
        items, amounts = np.empty(size, np.int32), np.empty(size, np.float32)
        feedback = self.feedback
        fold_events(
            *(self.offsets, self.items, self.kinds, self.values),
            np.array(feedback.weights_by_kind, np.float32),
            *(Kind.RATING.value, feedback.threshold, feedback.scale[1]),
            np.empty(self.item_count, np.int64),
            *(offsets, items, amounts, np.empty(size, np.int8)),
        )
        strengths = amounts[: offsets[-1]]
        strengths += 1
        return Pairs(offsets, items[: offsets[-1]], np.log2(strengths, strengths), self.item_count)

    @cached_property
    def liked(self) -> Pairs:
        return self.pairs.liked()

    def take(self, rows: Array) -> Self:
        """These rows, in this order. A row may repeat, and -1 gives a user of whom nothing is known."""
        is_known = rows >= 0
        offsets, events = select_runs(self.offsets, rows[is_known])
        return self._select(offsets[offsets_of(is_known)], events, self._properties_of(rows))

    def slice(self, start: int, stop: int) -> Self:
        offsets = self.offsets[start : stop + 1]
        properties = self._properties_of(np.arange(start, min(stop, len(self.properties or ()))))
        return self._select(offsets - offsets[0], np.s_[offsets[0] : offsets[-1]], properties)

    def where(self, keep: Array) -> Self:
        """The same rows, with only the marked events."""
        return self._select(offsets_of(keep)[self.offsets], keep, self.properties)

    def renumbered(self, positions: Array, item_count: int) -> Self:
        """With item i called `positions[i]`, and its events dropped if that is -1."""
        known = self.where(positions[self.items] >= 0)
        return replace(known, items=positions[known.items], item_count=item_count)

    def with_properties(self, properties: Properties | None) -> Self:
        """`properties` has a row for each of these rows."""
        return self if properties is self.properties else replace(self, properties=properties)

    def _properties_of(self, rows: Array) -> Properties | None:
        return None if self.properties is None else self.properties.take(rows)

    def _select(self, offsets: Array, events: Any, properties: Properties | None) -> Self:
        columns: dict[str, Any] = {name: column[events] for name, column in self.columns.items()}
        return replace(self, offsets=offsets, properties=properties, **columns)

    def to_content(self) -> dict[str, Any]:
        feedback = self.feedback.model_dump()
        return {
            "offsets": self.offsets,
            "item_count": self.item_count,
            "feedback": feedback,
            "properties": None if self.properties is None else self.properties.to_content(),
        } | dict(self.columns)

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        parsed: dict[str, Any] = content | {"feedback": Feedback.parse(content["feedback"])}
        if content.get("properties"):
            parsed["properties"] = Properties.from_content(content["properties"])
        return cls(**parsed)
