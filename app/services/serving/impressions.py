"""What each answer showed, for paging and rotation. Written in batches, off the request's path."""

import logging
import random
import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import from_json, to_json
from sqlalchemy import select

from app.errors import UnavailableError
from app.infra.database import Query
from app.infra.repeating import repeating
from app.infra.tables import users
from app.services.experiments import tallies
from app.services.experiments.design import Place
from app.services.service import NoDatasetError, Service, Session, State
from app.services.serving.options import MAX_ROTATION_SECONDS, Question

logger = logging.getLogger(__name__)

KEPT_SECONDS = MAX_ROTATION_SECONDS

_FLUSH_SECONDS = 0.2
_WRITERS = 3
_MOST_BUFFERED = 100_000
_LATEST_FOR_ROTATION = 200
_SECONDS_TO_ARRIVE = 3

_RECENT = Query(
    "SELECT id, time, shown FROM impressions WHERE dataset = :dataset AND user_key = :user "
    f"AND time > :since AND entity = :entity ORDER BY time DESC LIMIT {_LATEST_FOR_ROTATION}"
)


def first_id_at(seconds: float) -> str:
    return f"{int(seconds * 1000):012x}"


def _new_id(seconds: float) -> str:
    """A version 7 UUID: ids made later sort later, so the table grows at its end."""
    return f"{first_id_at(seconds)}7{random.getrandbits(76) & ~(0b11 << 62) | 1 << 63:019x}"


class Impression(NamedTuple):
    revision: int
    id: str
    user_key: int | None
    entity: str
    time: float
    question: Question
    shown: list[int]
    place: Place | None


class Stored(NamedTuple):
    id: str
    entity: str
    time: float
    next_calls: int
    request: str
    shown: str


_FIND = Query(
    f"SELECT {', '.join(Stored._fields)} FROM impressions WHERE dataset = :dataset AND id = :id"
)
_ADD_PAGE = Query(
    "UPDATE impressions SET time = :time, shown = :shown, next_calls = next_calls + 1 "
    "WHERE dataset = :dataset AND id = :id AND next_calls = :next_calls"
)


class _Unwritten:
    """One dataset's. Each is written apart, so that a locked dataset holds up no other."""

    def __init__(self) -> None:
        self.buffer: deque[Impression] = deque(maxlen=_MOST_BUFFERED)
        self.being_written: list[Impression] = []
        self.flushing = threading.Lock()
        self.flush: Future[None] | None = None

    def all(self) -> tuple[Impression, ...]:
        return *self.buffer.copy(), *self.being_written


class ImpressionLog:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._unwritten: dict[int, _Unwritten] = {}

    @contextmanager
    def storing(self) -> Iterator[None]:
        def start_flushes() -> None:
            for dataset, own in list(self._unwritten.items()):
                if (own.buffer or own.being_written) and (own.flush is None or own.flush.done()):
                    own.flush = writers.submit(self._try_flushing, dataset)

        with ThreadPoolExecutor(_WRITERS) as writers, repeating(start_flushes, _FLUSH_SECONDS):
            yield
        for dataset in list(self._unwritten):
            self._try_flushing(dataset)

    def add(
        self,
        state: State,
        user: int | None,
        entity: str,
        question: Question,
        shown: list[int],
        place: Place | None,
    ) -> str:
        """`state` is from before the user was looked up."""
        now = time.time()
        id_ = _new_id(now)
        if place is not None and user is not None:
            id_ = place.experiment.sealed(id_, user)
        own = self._unwritten.get(state.key) or self._unwritten.setdefault(state.key, _Unwritten())
        own.buffer.append(
            Impression(state.revision, id_, user, entity, now, question, shown, place)
        )
        return id_

    def _held(self, dataset: int) -> tuple[Impression, ...]:
        return own.all() if (own := self._unwritten.get(dataset)) else ()

    def recent(
        self, session: Session, user: int, entity: str, since: float
    ) -> list[tuple[float, list[int]]]:
        """When this user was shown what. Another process's last fifth of a second is missing."""
        found = {
            held.id: (held.time, held.shown)
            for held in self._held(session.key)
            if held.user_key == user and held.entity == entity and held.time > since
        }
        stored = session.run(_RECENT, user=user, entity=entity, since=since).fetchall()
        found |= {id_: (moment, from_json(shown)) for id_, moment, shown in stored}
        return list(found.values())

    def find(self, session: Session, id_: str) -> Stored | None:
        """Waits a little for a very new impression, which another process may still hold."""
        is_held = any(held.id == id_ for held in self._held(session.key))
        if is_held:
            self.flush(session)
        made_at = int(id_[:12], 16) / 1000
        while not (rows := session.run(_FIND, id=id_).fetchall()):
            if is_held or abs(time.time() - made_at) > _SECONDS_TO_ARRIVE:
                return None
            time.sleep(0.03)
        return Stored(*rows[0])

    def add_page(self, session: Session, base: Stored, shown: list[int]) -> bool:
        """False if another call has added a page since `base` was read."""
        page = {"time": time.time(), "shown": to_json(shown).decode()}
        with session.service.database.dialect.write_turn():  # one statement needs no dataset's turn
            added = session.run(_ADD_PAGE, id=base.id, next_calls=base.next_calls, **page)
        return bool(added.rowcount)

    def flush(self, session: Session) -> None:
        if (own := self._unwritten.get(session.key)) is None:
            return
        with own.flushing:
            own.being_written = own.being_written[-_MOST_BUFFERED:]
            for _ in range(len(own.buffer)):
                own.being_written.append(own.buffer[0])
                own.buffer.popleft()
            if own.being_written:
                _write(session, own.being_written)
            own.being_written = []

    def _try_flushing(self, dataset: int) -> None:
        try:
            with self._service.open(dataset) as session:
                self.flush(session)
        except UnavailableError:
            pass  # they stay in memory for the next try
        except NoDatasetError:
            del self._unwritten[dataset]
        except Exception:
            own = self._unwritten[dataset]
            with own.flushing:
                logger.exception("%d impressions could not be stored", len(own.being_written))
                own.being_written = []


def _write(session: Session, batch: list[Impression]) -> None:
    rows = pa.table(
        {
            "id": [impression.id for impression in batch],
            "user_key": pa.array([impression.user_key for impression in batch], pa.int32()),
            "entity": [impression.entity for impression in batch],
            "time": [impression.time for impression in batch],
            "request": [_as_text(impression.question) for impression in batch],
            "shown": [to_json(impression.shown).decode() for impression in batch],
        }
    )
    placed = [(i.user_key, i.place) for i in batch if i.place and i.user_key is not None]
    with session.writing(changes_data=False):
        # A user may have been deleted since, and then nothing about them may be stored.
        last_seen = min(impression.revision for impression in batch)
        if session.state.users_revision > last_seen:
            changed = users.c.dataset == session.key, users.c.revision > last_seen
            deleted = select(users.c.key).where(*changed, users.c.id.is_(None))
            gone = set(session.execute(deleted).scalars())
            rows = rows.filter(pc.invert(pc.is_in(rows["user_key"], pa.array(gone, pa.int32()))))
            placed = [(user, place) for user, place in placed if user not in gone]
        tallies.count_lists(session, placed)
        shared = {"dataset": session.key, "next_calls": 0}
        session.service.database.dialect.insert_table(
            session.connection, "impressions", rows, shared
        )


def _as_text(question: Question) -> str:
    endpoint, source, options = question
    return to_json(
        [endpoint, source, {name: getattr(options, name) for name in options.model_fields_set}]
    ).decode()
