"""Choosing which events a model learns from."""

import zlib
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Annotated, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from recengine.arrays import Array
from recengine.data.dataset import Dataset
from recengine.data.histories import MICROSECONDS_A_DAY, NO_TIME, Histories
from recengine.data.vocabulary import Vocabulary
from recengine.errors import InvalidInputError
from recengine.options import Options

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Filters(Options):
    """The time window applies first, then the sample, then both minimums until both hold.

    >>> data = Dataset.from_matrix([[1, 1, 0], [1, 1, 1], [0, 0, 1]])
    >>> kept = Filters(min_user_events=2, min_item_events=2).apply(data)
    >>> len(kept.users), len(kept.items), kept.event_count
    (2, 2, 4)
    """

    min_user_events: Annotated[int, Field(ge=0)] = 0
    """Leave out users with fewer events."""
    min_item_events: Annotated[int, Field(ge=0)] = 0
    """Leave out items with fewer events."""
    since: datetime | None = None
    """Keep events from this time on. UTC unless a zone is given."""
    until: datetime | None = None
    """Keep events before this time."""
    last_days: Annotated[float, Field(gt=0, le=100_000)] | None = None
    """Keep this many days, counted back from the newest event before `until`."""
    sample_users: Annotated[float, Field(gt=0)] | None = None
    """Keep a random sample of users: a share if it is below 1, otherwise a number."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Chooses the sample, which keeps its users as the data grows."""

    @field_validator("since", "until")
    @classmethod
    def _assume_utc(cls, time: datetime | None) -> datetime | None:
        return time and (time if time.tzinfo else time.replace(tzinfo=UTC))

    @field_validator("sample_users")
    @classmethod
    def _check_sample(cls, size: float | None) -> float | None:
        if size and size >= 1 and (size % 1 or size == 1):
            raise ValueError("Give a share below 1, or a whole number of users from 2")
        return size

    @model_validator(mode="after")
    def _check_window(self) -> Self:
        if self.since and self.until and self.since >= self.until:
            raise ValueError("since must be before until")
        if self.since and self.last_days:
            raise ValueError("Give since or lastDays, not both")
        return self

    def apply(self, data: Dataset, keep_ids: bool = False) -> Dataset:
        """Users who are left without events go, and items by `min_item_events`, unless `keep_ids`."""
        asked = self.model_dump(mode="json", exclude_defaults=True, exclude={"seed"})
        if not asked or not data.event_count:
            return data
        histories = data.histories
        if self.since or self.until or self.last_days:
            histories = histories.where(self._in_window(histories.times))
        if self.sample_users:
            histories = histories.where(self._sample(data.users, histories)[histories.rows])
        histories = self._core(histories)
        if not len(histories.items):
            raise InvalidInputError(
                f"The filters leave none of the {data.event_count:,} interactions. Loosen "
                f"{' or '.join(asked)}."
            )
        if keep_ids:
            return replace(data, histories=histories)
        users = np.flatnonzero(np.diff(histories.offsets))
        is_kept = np.bincount(histories.items, minlength=len(data.items)) >= self.min_item_events
        items, positions = np.flatnonzero(is_kept), np.cumsum(is_kept, dtype=np.int32) - 1
        return Dataset(
            Vocabulary(data.users.ids.take(users)),
            Vocabulary(data.items.ids.take(items)),
            histories.take(users).renumbered(positions, len(items)),
            data.item_properties.take(items),
            data.user_properties.take(users),
        )

    def _in_window(self, times: Array) -> Array:
        keep: Array = times != NO_TIME
        if not keep.any():
            raise InvalidInputError(
                "No interaction has a timestamp, so since, until and lastDays cannot apply. "
                "Remove them, or import a file with times."
            )
        if self.until:
            keep &= times < _microseconds(self.until)
        if self.since:
            keep &= times >= _microseconds(self.since)
        if self.last_days:
            # One mistaken time, such as the year 9999, must not carry the window off.
            is_real = keep & (times < _microseconds(datetime.now(UTC) + timedelta(days=365)))
            newest = times.max(where=is_real if is_real.any() else keep, initial=0)
            keep &= times > newest - round(self.last_days * MICROSECONDS_A_DAY)
        return keep

    def _sample(self, users: Vocabulary, histories: Histories) -> Array:
        """Marks users by a hash of their ids, so neither order nor newcomers reshuffle it."""
        assert self.sample_users
        active = np.flatnonzero(np.diff(histories.offsets))
        ids = users.ids.take(active).to_pylist()
        hashes = np.array([zlib.crc32(id_.encode()) for id_ in ids], np.uint64)
        hashes |= np.uint64(self.seed << 32)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # a CRC alone is too regular
            hashes = (hashes ^ (hashes >> np.uint64(30))) * np.uint64(multiplier)
        size = self.sample_users * (len(active) if self.sample_users < 1 else 1)
        chosen = np.zeros(len(users), bool)
        chosen[active[np.argsort(hashes)[: max(1, round(size))]]] = True
        return chosen

    def _core(self, histories: Histories) -> Histories:
        while True:
            lengths = np.diff(histories.offsets)
            keep = np.repeat(lengths >= self.min_user_events, lengths)
            keep &= (np.bincount(histories.items) >= self.min_item_events)[histories.items]
            if keep.all():
                return histories
            histories = histories.where(keep)


def _microseconds(time: datetime) -> int:
    return (time - _EPOCH) // timedelta(microseconds=1)
