"""Storing a file's rows. They are written in short transactions, and become visible together."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic.alias_generators import to_camel
from sqlalchemy import bindparam, delete, select, update

from app.infra.tables import events
from app.services import datasets, entities, properties
from app.services.cleanup import discard_unpublished
from app.services.entities import ITEMS, USERS, Side
from app.services.interactions import EVENT_KEY
from app.services.leases import Lease
from app.services.service import Session
from recengine.arrays import Array
from recengine.data.catalogue import Catalogue
from recengine.data.events import Events
from recengine.data.feedback import Feedback, Kind
from recengine.data.properties import Properties
from recengine.data.vocabulary import Vocabulary
from recengine.errors import InvalidInputError

# Each chunk holds the dataset's write lock, and live writes wait for it.
_ENTITIES_A_CHUNK = 5000
_EVENTS_A_CHUNK = 15_000
_SHARE_READ = 0.1  # of the progress, done before anything is stored

_KEEP_CHANGES_PENDING = (
    f"ON CONFLICT {EVENT_KEY} DO UPDATE SET pending = excluded.value "
    "WHERE events.value <> excluded.value"
)


def store_events(lease: Lease, read: Events) -> None:
    """An event that the dataset already has takes the file's value, so repeating an import is safe."""
    with lease.service.open(lease.job.dataset) as session:
        _rating_scale(session.config.settings, read)  # fail before the long part
    staging = _Staging(lease, len(read) + len(read.user_ids) + len(read.item_ids))
    user_keys, new_users = staging.add_entities(USERS, read.user_ids)
    item_keys, new_items = staging.add_entities(ITEMS, read.item_ids)
    staging.add_events(read, user_keys, item_keys)

    def finish(session: Session) -> dict[str, Any]:
        scale = _rating_scale(session.config.settings, read)
        if scale != session.config.settings.rating_scale:
            datasets.change_settings(session, {"ratingScale": scale})
        kinds = np.bincount(read.columns["kinds"], minlength=len(Kind))
        return read.report | {
            "interactions": len(read),
            "kinds": {
                to_camel(kind.name.lower()): int(kinds[kind]) for kind in Kind if kinds[kind]
            },
            "users": len(read.user_ids),
            "items": len(read.item_ids),
            "newUsers": new_users,
            "newItems": new_items,
            "ratingScale": scale,
        }

    staging.publish(finish)


def store_catalogue(lease: Lease, side: Side, read: Catalogue) -> None:
    """The file's columns replace those properties of its rows; everything else stays."""
    staging = _Staging(lease, len(read.ids))
    _, new = staging.add_entities(side, read.ids, read.properties)

    def finish(session: Session) -> dict[str, Any]:
        properties.declare(session, side, read.properties.types)
        return read.report | {side.plural: len(read.ids), f"new{side.plural.title()}": new}

    staging.publish(finish)


def _rating_scale(settings: Feedback, read: Events) -> tuple[float, float] | None:
    """The dataset's scale once it has these ratings. Only its lower end may still move."""
    ratings = read.columns["values"][read.columns["kinds"] == Kind.RATING]
    scale = settings.rating_scale
    if not len(ratings) or (scale and scale[0] <= ratings.min() and ratings.max() <= scale[1]):
        return scale
    wider = Feedback().for_ratings(np.r_[ratings, scale or ()]).scale
    if scale and (wider[1] != scale[1] or wider[0] < 0):
        raise InvalidInputError(
            f"The file has ratings from {ratings.min():g} to {ratings.max():g}, but the dataset's "
            f"ratingScale is {scale[0]:g} to {scale[1]:g}. Convert them, or change ratingScale."
        )
    return wider


class _Staging:
    def __init__(self, lease: Lease, row_count: int) -> None:
        self._lease, self._dialect = lease, lease.service.database.dialect
        self._rows_left, self._row_count = row_count, row_count
        discard_unpublished(lease.writing)
        with lease.writing() as session:
            session.update(staging=True)
            self._source = session.state.published_import + 1
            self._first_revision = session.state.revision

    def _advance(self, rows: int) -> None:
        self._rows_left -= rows
        self._lease.report_progress(1 - (1 - _SHARE_READ) * self._rows_left / self._row_count)

    def add_entities(
        self, side: Side, ids: Vocabulary, values: Properties | None = None
    ) -> tuple[Array, int]:
        """The key of each id, and how many are new."""
        keys, new = np.empty(len(ids), np.int32), 0
        for start in range(0, len(ids), _ENTITIES_A_CHUNK):
            rows = np.arange(start, min(start + _ENTITIES_A_CHUNK, len(ids)))
            changes = values.take(rows).to_rows() if values else None
            keys[rows], created = self._add_chunk(side, ids.at(rows), changes)
            new += created
            self._advance(len(rows))
        return keys, new

    def _add_chunk(
        self, side: Side, ids: list[str], changes: list[dict[str, Any]] | None
    ) -> tuple[list[int], int]:
        table = side.table
        fresh = [entities.merged("{}", row) for row in changes] if changes else ["{}"] * len(ids)
        columns = table.c["id", "key", "properties"] if changes else table.c["id", "key"]
        with self._lease.writing() as session:
            own = table.c.dataset == session.key
            found = session.execute(select(*columns).where(own, table.c.id.in_(ids))).all()
            keys = {row[0]: row[1] for row in found}
            new = [n for n, id_ in enumerate(ids) if id_ not in keys]
            new_keys = entities.next_key(session, side) + np.arange(len(new))
            keys.update(zip((ids[n] for n in new), new_keys.tolist(), strict=True))
            if new:
                rows = {"key": new_keys, "id": [ids[n] for n in new]}
                rows["properties"] = [fresh[n] for n in new]
                self._insert(session, table.name, pa.table(rows), revision=session.state.revision)
            if changes:
                changes_of = dict(zip(ids, changes, strict=True))
                pending = [
                    {"row": key, "pending": updated}
                    for id_, key, stored in found
                    if (updated := entities.merged(stored, changes_of[id_])) != stored
                ]
                if pending:
                    session.execute(
                        update(table).where(own, table.c.key == bindparam("row")), pending
                    )
        return [keys[id_] for id_ in ids], len(new)

    def add_events(self, read: Events, user_keys: Array, item_keys: Array) -> None:
        for start in range(0, len(read), _EVENTS_A_CHUNK):
            part = slice(start, start + _EVENTS_A_CHUNK)
            sessions = read.columns["sessions"][part]
            rows = pa.table(
                {
                    "user_key": user_keys[read.users[part]],
                    "time": read.columns["times"][part],
                    "item_key": item_keys[read.columns["items"][part]],
                    "kind": read.columns["kinds"][part],
                    "value": _as_written(read.columns["values"][part]),
                }
            )
            if len(read.session_ids):
                names = read.session_ids.ids.take(pa.array(sessions, mask=sessions < 0))
                rows = rows.append_column("session", names.cast(pa.string()))
            rows = rows.sort_by([(name, "ascending") for name in rows.column_names[:3]])
            with self._lease.writing() as session:
                self._insert(session, "events", rows, _KEEP_CHANGES_PENDING)
            self._advance(len(rows))

    def _insert(
        self, session: Session, name: str, rows: pa.Table, clause: str = "", **shared: int
    ) -> None:
        shared |= {"dataset": session.key, "source": self._source}
        self._dialect.insert_table(session.connection, name, rows, shared, clause)

    def publish(self, finish: Callable[[Session], dict[str, Any]]) -> None:
        with self._lease.service.database.connect() as connection:
            self._dialect.after_bulk_load(connection)
        with self._lease.writing() as session:
            result = finish(session)
            own_events = events.c.dataset == session.key
            session.execute(
                update(events)
                .where(own_events, events.c.pending.is_not(None))
                .values(value=events.c.pending, pending=None, source=self._source)
            )
            for side in (ITEMS, USERS):
                table = side.table
                own = table.c.dataset == session.key
                session.execute(
                    update(table)
                    .where(own, table.c.pending.is_not(None))
                    .values(
                        properties=table.c.pending, pending=None, revision=session.state.revision
                    )
                )
                changed = select(table.c.key).where(own, table.c.revision > self._first_revision)
                deleted_meanwhile = session.execute(changed.where(table.c.id.is_(None))).scalars()
                for keys in entities.in_chunks(deleted_meanwhile.all()):
                    session.execute(delete(events).where(entities.events_of(session, side, keys)))
                session.mark_changed(side.plural)
            session.update(published_import=self._source, staging=False, embedded_revision=0)
            self._lease.succeed(session, result)


def _as_written(values: Array) -> pa.Array:
    """4.1 as a float32 would read back as 4.099999904632568."""
    if (values == np.round(values)).all():
        return pa.array(values.astype(np.float64))
    return pc.cast(pc.cast(values, pa.string()), pa.float64())
