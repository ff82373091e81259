"""A dataset's sizes, activity and long tail, at once however large it is.

A large dataset is first estimated from a sample of its users, while a thread counts all of it.
"""

import random
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sqlalchemy import case, func, literal_column, select

from app.errors import ServiceError
from app.infra.tables import events, jobs
from app.services.entities import ITEMS, USERS, Side, next_key
from app.services.service import Service, Session
from recengine.arrays import Array
from recengine.data.feedback import Kind
from recengine.data.histories import NO_TIME

EVENTS_AT_ONCE = 30_000
"""About how many events a caller waits for."""
NO_DAY = -1

_FIRST_USERS, _MOST_USERS = 8, 2048
_MICROSECONDS_A_DAY = 86_400_000_000
_REST_FACTOR = 20
_MOST_LIKED = 8

_counting = threading.Lock()


@dataclass(frozen=True, eq=False)
class Statistics:
    revision: int
    imports: tuple[int, int]
    """Changes when an import is published or undone."""
    taken_at: float
    is_estimate: bool
    users: int
    items: int
    by_day: dict[tuple[int, Kind], float]
    """Events of each kind on each UTC day since 1970, or on NO_DAY."""
    by_item: Array
    """The events of each item that has any, most first."""
    by_user: Array
    """The events of each user that was read and has any, most first."""
    top_items: list[int]
    """The keys of the first few in `by_item`."""

    @property
    def interactions(self) -> int:
        return round(sum(self.by_day.values()))


@dataclass
class _Kept:
    exact: Statistics | None = None
    estimates: dict[int, Statistics] = field(default_factory=dict)
    rested_at: float = 0


def current(session: Session, most_events: int = EVENTS_AT_ONCE) -> Statistics:
    """Exact figures lag behind live writes on large data, but never behind an import."""
    kept, state = _kept(session), session.state
    if kept.exact and kept.exact.revision >= state.revision:
        return kept.exact
    if not has_more_than(session, most_events):
        kept.exact = _count(session)
        return kept.exact
    for known in (kept.exact, kept.estimates.get(most_events)):
        if known and known.imports == _imports(session):
            return known
    kept.estimates[most_events] = _estimate(session, most_events)
    return kept.estimates[most_events]


def is_count_due(session: Session, shown: Statistics) -> bool:
    is_old = shown.revision < session.state.revision
    return shown.is_estimate or (is_old and time.monotonic() >= _kept(session).rested_at)


def start_count(session: Session) -> None:
    """In the background, unless this process is counting some dataset already."""
    if _counting.acquire(blocking=False):
        arguments = session.service, session.key
        threading.Thread(target=_count_apart, args=arguments, daemon=True).start()


def _kept(session: Session) -> _Kept:
    return session.service.memory.get(
        ("statistics", session.key), lambda _: True, lambda _: _Kept()
    )


def _imports(session: Session) -> tuple[int, int]:
    undone = select(func.count()).where(
        jobs.c.dataset == session.key, jobs.c.kind == "undo", jobs.c.ended_at.is_not(None)
    )
    return session.state.published_import, session.execute(undone).scalar_one()


def _count_apart(service: Service, dataset: int) -> None:
    try:
        with suppress(ServiceError), service.open(dataset) as session:
            kept, started = _kept(session), time.monotonic()
            kept.exact = _count(session)
            kept.rested_at = time.monotonic() + (time.monotonic() - started) * _REST_FACTOR
    finally:
        _counting.release()


def has_more_than(session: Session, count: int) -> bool:
    """Among ever more users. Asked about all at once, PostgreSQL reads the whole index first."""
    beyond = select(events.c.kind).where(session.visible(events)).offset(count).limit(1)
    users, looked_at = next_key(session, USERS), 0
    while looked_at < users:
        looked_at = max(_FIRST_USERS, looked_at * 4)
        if session.execute(beyond.where(events.c.user_key < looked_at)).first():
            return True
    return False


def _count(session: Session) -> Statistics:
    def alive(side: Side) -> int:
        found = session.visible(side.table), side.table.c.id.is_not(None)
        return int(session.execute(select(func.count()).where(*found)).scalar_one())

    with session.snapshot():
        return _measure(session, (), 1, alive(USERS), alive(ITEMS))


def _estimate(session: Session, most_events: int) -> Statistics:
    """Events are stored by user, so whole users are the sample that is quick to read."""
    users = next_key(session, USERS)
    shuffled = random.Random(0).sample(range(users), min(users, _MOST_USERS))
    size, found = 0, 0
    while size < len(shuffled) and found < most_events:
        more = shuffled[size : size + max(_FIRST_USERS, size // 2)]
        own = session.visible(events), events.c.user_key.in_(more)
        found += session.execute(select(func.count()).where(*own)).scalar_one()
        size += len(more)
    sample = events.c.user_key.in_(shuffled[:size])
    return _measure(session, (sample,), users / size, users, next_key(session, ITEMS))


def _measure(
    session: Session, sample: tuple[Any, ...], scale: float, users: int, items: int
) -> Statistics:
    def counted(*groups: Any) -> list[Any]:
        places: list[Any] = [literal_column(str(place + 1)) for place in range(len(groups))]
        own = select(*groups, func.count()).where(session.visible(events), *sample)
        return list(session.execute(own.group_by(*places)))

    day = case((events.c.time == NO_TIME, NO_DAY), else_=events.c.time // _MICROSECONDS_A_DAY)
    by_day = {(when, Kind(kind)): n * scale for when, kind, n in counted(day, events.c.kind)}
    by_item = sorted(counted(events.c.item_key), key=lambda row: (-row[1], row[0]))
    return Statistics(
        session.state.revision,
        _imports(session),
        time.time(),
        bool(sample),
        users,
        items,
        by_day,
        np.array([n for _, n in by_item]) * scale,
        np.sort([n for _, n in counted(events.c.user_key)])[::-1],
        [key for key, _ in by_item[:_MOST_LIKED]],
    )
