"""What each answer showed, for paging and rotation. Written in batches, off the request's path."""

import logging
import random
import threading
import time
from collections import defaultdict, deque
from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import from_json, to_json
from sqlalchemy import Row, select, update

from app.errors import UnavailableError
from app.infra.database import Query
from app.infra.repeating import repeating
from app.infra.tables import impressions, users
from app.services.experiments import tallies
from app.services.experiments.design import Place
from app.services.service import NoDatasetError, Service, Session, State
from app.services.serving.options import MAX_ROTATION_SECONDS, Question

logger = logging.getLogger(__name__)

KEPT_SECONDS = MAX_ROTATION_SECONDS

_FLUSH_SECONDS = 0.2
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
    dataset: int
    revision: int
    id: str
    user_key: int | None
    entity: str
    time: float
    question: Question
    shown: list[int]
    place: Place | None


class ImpressionLog:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._buffer: deque[Impression] = deque(maxlen=_MOST_BUFFERED)
        self._being_written: list[Impression] = []
        self._flushing = threading.Lock()

    def storing(self) -> AbstractContextManager[None]:
        return repeating(self._try_flushing, _FLUSH_SECONDS)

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
        impression = Impression(
            state.key, state.revision, id_, user, entity, now, question, shown, place
        )
        self._buffer.append(impression)
        return impression.id

    def recent(
        self, session: Session, user: int, entity: str, since: float
    ) -> list[tuple[float, list[int]]]:
        """When this user was shown what. Another process's last fifth of a second is missing."""
        found = {
            unwritten.id: (unwritten.time, unwritten.shown)
            for unwritten in (*self._buffer.copy(), *self._being_written)
            if unwritten.user_key == user
            and (unwritten.dataset, unwritten.entity) == (session.key, entity)
            and unwritten.time > since
        }
        stored = session.run(_RECENT, user=user, entity=entity, since=since).fetchall()
        found |= {id_: (moment, from_json(shown)) for id_, moment, shown in stored}
        return list(found.values())

    def find(self, session: Session, id_: str) -> Row[Any] | None:
        """Waits a little for a very new impression, which another process may still hold."""
        made_at = int(id_[:12], 16) / 1000
        wanted = select(impressions).filter_by(dataset=session.key, id=id_)
        while (row := session.execute(wanted).first()) is None:
            self.flush()
            if (row := session.execute(wanted).first()) or abs(
                time.time() - made_at
            ) > _SECONDS_TO_ARRIVE:
                break
            time.sleep(0.03)
        return row

    def add_page(self, session: Session, base: Row[Any], shown: list[int]) -> bool:
        """False if another call has added a page since `base` was read."""
        unchanged = update(impressions).filter_by(
            dataset=session.key, id=base.id, next_calls=base.next_calls
        )
        page = {
            "time": time.time(),
            "next_calls": base.next_calls + 1,
            "shown": to_json(shown).decode(),
        }
        with session.writing(changes_data=False):
            return bool(session.execute(unchanged.values(page)).rowcount)

    def flush(self) -> None:
        with self._flushing:
            self._being_written = self._being_written[-_MOST_BUFFERED:]
            for _ in range(len(self._buffer)):
                self._being_written.append(self._buffer[0])
                self._buffer.popleft()
            by_dataset = defaultdict(list)
            for impression in self._being_written:
                by_dataset[impression.dataset].append(impression)
            for dataset, own in by_dataset.items():
                with suppress(NoDatasetError), self._service.open(dataset) as session:
                    _write(session, own)
                self._being_written = [i for i in self._being_written if i.dataset != dataset]

    def _try_flushing(self) -> None:
        try:
            self.flush()
        except UnavailableError:
            pass  # they stay in memory for the next try
        except Exception:
            logger.exception("%d impressions could not be stored", len(self._being_written))
            self._being_written = []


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
