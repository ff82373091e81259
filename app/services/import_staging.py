"""Writing an import's rows in short transactions, unseen, and making them visible together."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import from_json
from sqlalchemy import func, select, update

from app.infra.dialects import Insertion
from app.infra.tables import jobs
from app.services import entities, interactions, pending, repeats
from app.services.cleanup import discard_unpublished
from app.services.entities import ITEMS, USERS, Side
from app.services.leases import Lease, LeaseLostError
from app.services.property_changes import Change
from app.services.service import NoDatasetError, Session
from app.services.sweeps import Span
from recengine.arrays import Array, offsets_of, select_runs
from recengine.data.events import Events
from recengine.data.id_overlap import id_overlap
from recengine.data.properties import Properties
from recengine.data.vocabulary import Vocabulary

# Live writes may have to wait for a chunk.
_IDS_A_CHUNK = 10_000
_DESCRIBED_A_CHUNK = 1000
_EVENTS_A_CHUNK = 10_000
_SHARE_READ = 0.1  # of the progress, done before anything is stored

_IDS = pa.schema({"key": pa.int32(), "id": pa.string()})
_SET_PENDING = "ON CONFLICT (dataset, key) DO UPDATE SET pending = excluded.pending"


class Added(NamedTuple):
    keys: Array
    """Of each id."""
    new: int
    changed: int
    """How many of the others get other properties."""
    filled: int
    """How many, new or not, get any."""
    overlap: dict[str, Any] | None


def clear_leftovers(lease: Lease) -> None:
    """Discard what an interrupted import had not published, and complete what it had."""
    discard_unpublished(lease.writing)
    pending.apply(lease.writing)


def complete(lease: Lease, report: dict[str, Any]) -> None:
    """End an import that has published, and changes too many rows for one transaction."""
    pending.apply(lease.writing)
    with lease.writing(changes_data=False) as session:
        lease.succeed(session, report)


@contextmanager
def staging(lease: Lease, row_count: int) -> Iterator["Staging"]:
    clear_leftovers(lease)
    try:
        with lease.service.open(lease.job.dataset) as session:
            yield Staging(lease, session, row_count)
    except NoDatasetError:
        raise LeaseLostError from None


class Staging:
    def __init__(self, lease: Lease, session: Session, row_count: int) -> None:
        self._lease, self._session, self._dialect = lease, session, lease.service.database.dialect
        self._rows_left, self._row_count = row_count, row_count
        with session.writing():
            lease.require(session)
            session.update(staging=True)
        self.source = session.state.published_import + 1
        self._revision = session.state.revision
        self._shared = {"dataset": session.key, "source": self.source}

    @contextmanager
    def _chunk(self, rows: int) -> Iterator[None]:
        session = self._session
        with self._dialect.unsynced(session.connection), session.writing(changes_data=False):
            self._lease.require(session)
            yield
        self._advance(session, rows)

    def _advance(self, session: Session, rows: int) -> None:
        self._dialect.notice_growth(session.connection, is_loaded=False)
        self._rows_left -= rows
        self._lease.report_progress(1 - (1 - _SHARE_READ) * self._rows_left / self._row_count)

    def add_entities(
        self, side: Side, ids: Vocabulary, values: Properties | None = None, fills: bool = False
    ) -> Added:
        """With `fills`, the values only go where there are none."""
        values = values if values is not None and values.types else None
        with self._session.snapshot():
            next_key = entities.next_key(self._session, side)
            stored = self._ids_from(side, 0)
        known = Vocabulary(stored["id"])
        keys = np.append(stored["key"].to_numpy(), np.int32(-1))[known.find_all(ids)]
        overlap = id_overlap(ids, known) if len(known) else None
        del stored, known

        is_new = self._create_missing(side, ids, keys, next_key, values, fills)
        old, changed = np.flatnonzero(~is_new), 0
        if values is None:
            self._rows_left -= len(old)
            return Added(keys, len(ids) - len(old), 0, 0, overlap)
        old = old[np.argsort(keys[old])]  # or each chunk would write a page for each of its rows
        for start in range(0, len(old), _DESCRIBED_A_CHUNK):
            rows = old[start : start + _DESCRIBED_A_CHUNK]
            described = dict(zip(keys[rows].tolist(), values.take(rows).to_rows(), strict=True))
            with self._chunk(len(rows)):
                changed += self._describe(side, described, fills)
        has_values = np.any([column.is_valid() for column in values.columns.values()], axis=0)
        filled = changed + int((has_values & is_new).sum())
        return Added(keys, len(ids) - len(old), changed, filled, overlap)

    def _ids_from(self, side: Side, first_key: int) -> pa.Table:
        rows = self._dialect.read_table(
            self._session.connection,
            f"SELECT key, id FROM {side.table.name} "
            f"WHERE dataset = {self._session.key} AND key >= {first_key}",
            _IDS,
        )
        return rows.drop_null()

    def _create_missing(
        self,
        side: Side,
        ids: Vocabulary,
        keys: Array,
        next_key: int,
        values: Properties | None,
        fills: bool,
    ) -> Array:
        """Completes `keys`, and marks those that were created."""
        missing, is_new = np.flatnonzero(keys < 0), np.zeros(len(ids), bool)
        if side is USERS:  # then both of their indexes grow at the end; items keep the file's order
            missing = missing[pc.sort_indices(ids.ids.take(missing)).to_numpy()]
        size = _IDS_A_CHUNK if values is None else _DESCRIBED_A_CHUNK
        created_live = _IDS.empty_table()
        for start in range(0, len(missing), size):
            rows = missing[start : start + size]
            described = None if values is None else values.take(rows).to_rows()
            with self._chunk(len(rows)):
                if (first_key := entities.next_key(self._session, side)) > next_key:
                    created_live = pa.concat_tables([created_live, self._ids_from(side, next_key)])
                found = Vocabulary(created_live["id"]).find_all(Vocabulary(ids.ids.take(rows)))
                keys[rows[found >= 0]] = created_live["key"].to_numpy()[found[found >= 0]]
                rows = rows[found < 0]
                next_key = first_key + len(rows)
                keys[rows], is_new[rows] = np.arange(first_key, next_key), True
                described = described and [described[n] for n in np.flatnonzero(found < 0)]
                self._create(side, keys[rows], ids.ids.take(rows), described, fills)
        return is_new

    def _create(
        self,
        side: Side,
        keys: Array,
        ids: pa.Array,
        described: list[dict[str, Any]] | None,
        fills: bool,
    ) -> None:
        documents = pa.repeat("{}", len(keys))
        if described:
            documents = pa.array([entities.merged("{}", row) for row in described])
            changes = (Change.of(self.source, {}, row, fills) for row in described)
            self._record(side, dict(zip(keys.tolist(), changes, strict=True)))
        self._insert(side, pa.table({"key": keys, "id": ids, "properties": documents}))

    def _describe(self, side: Side, described: dict[int, dict[str, Any]], fills: bool) -> int:
        table, changes, waiting = side.table, {}, []
        own = table.c.dataset == self._session.key, table.c.key.in_(list(described))
        for key, id_, stored in self._session.execute(
            select(*table.c["key", "id", "properties"]).where(*own)
        ):
            if id_ is not None:
                row = described[key]
                change = changes[key] = Change.of(self.source, from_json(stored), row, fills)
                if change.replaced:
                    updated = entities.merged(stored, {name: row[name] for name in change.replaced})
                    waiting.append({"key": key, "properties": "{}", "pending": updated})
        self._record(side, changes)
        self._insert(side, pa.Table.from_pylist(waiting), _SET_PENDING)
        return len(waiting)

    def _insert(self, side: Side, rows: pa.Table, clause: str = "") -> None:
        if len(rows):
            insert = self._dialect.insertion(rows, self._shared | {"revision": self._revision})
            insert(self._session.connection, side.table.name, clause)

    def _record(self, side: Side, changes: dict[int, Change]) -> None:
        rows = [{"key": key, "entity": side.entity} | c.columns() for key, c in changes.items()]
        if rows:
            table, connection = pa.Table.from_pylist(rows), self._session.connection
            self._dialect.insert_table(connection, "property_changes", table, self._shared)

    def add_events(self, read: Events, user_keys: Array, item_keys: Array) -> int:
        """Gives how many the dataset had already."""
        offsets = offsets_of(np.bincount(read.users, minlength=len(user_keys)))

        def add(users: Array) -> int:
            positions, repeated = select_runs(offsets, users)[1], 0
            # Only a very busy user needs more than one turn.
            for start in range(0, len(positions), 2 * _EVENTS_A_CHUNK):
                some = positions[start : start + 2 * _EVENTS_A_CHUNK]
                owners = user_keys[read.users[some]]
                rows, alike = _event_rows(read, some, owners, item_keys)
                insert = self._dialect.insertion(rows, self._shared | alike)
                with self._lease.service.open(self._session.key) as session:
                    repeated += self._add_chunk(session, insert, np.unique(owners))
                    self._advance(session, len(rows))
            return repeated

        order = np.argsort(user_keys)
        chunk_of_user = offsets_of(np.diff(offsets)[order])[:-1] // _EVENTS_A_CHUNK
        chunks = np.split(order, np.flatnonzero(np.diff(chunk_of_user)) + 1)
        with ThreadPoolExecutor(self._dialect.bulk_writers) as writers:
            return sum(writers.map(add, chunks))

    def _add_chunk(self, session: Session, insert: Insertion, users: Array) -> int:
        service, span = self._lease.service, Span(int(users[0]), int(users[-1]))
        with self._dialect.unsynced(session.connection):
            # Users whom only this import knows have no other events, and nobody else can give them
            # any while their rows are locked. So live writes need not wait for the dataset.
            if span.last - span.first < 2 * len(users):
                table = USERS.table
                unseen = select(table.c.key).where(span.of(session, table.c.key))
                unseen = unseen.filter_by(source=self.source).with_for_update(skip_locked=True)
                with service.database.writing_on(session.connection):
                    locked = session.execute(select(func.count()).select_from(unseen.subquery()))
                    if locked.scalar() == len(users):
                        insert(session.connection, "events")
                        self._lease.require(session)
                        return 0
            with session.writing(changes_data=False):
                self._lease.require(session)
                return repeats.stage(session, insert, *span)

    def publish(self, record: Callable[[Session, int], dict[str, Any]]) -> None:
        """Show the rows, and end the job.

        In that transaction, `record` gets the number of events that change, and gives the report.
        """
        session = self._session
        self._dialect.notice_growth(session.connection, is_loaded=True)
        changes = pending.counts(session)
        with session.writing():
            self._lease.require(session)
            for side in (ITEMS, USERS):
                self._follow_deletions(side)
                session.mark_changed(side.plural)
            report = record(session, changes["events"])
            session.update(published_import=self.source, staging=False, embedded_revision=0)
            session.state = session.state._replace(published_import=self.source)
            if sum(changes.values()) <= pending.ROWS_AT_ONCE:
                pending.apply_at_once(session)
                self._lease.succeed(session, report)
                return
            # A job that has its result cannot be cancelled, and resumes from here.
            session.execute(update(jobs).filter_by(id=self._lease.job.id).values(result=report))
        complete(self._lease, report)

    def _follow_deletions(self, side: Side) -> None:
        """Events may have been written for those who were deleted, or merged, in the meantime."""
        deleted = entities.deleted_since(self._session, side, self._revision)
        for key in deleted:
            successor = deleted[key]
            while successor in deleted:
                successor = deleted[successor]
            if successor is not None:
                interactions.copy_events(self._session, successor, key)
        for keys in entities.in_chunks(list(deleted)):
            entities.delete_events(self._session, side, keys)


def _event_rows(
    read: Events, positions: Array, user_keys: Array, item_keys: Array
) -> tuple[pa.Table, dict[str, int]]:
    """In the table's order; and apart from them, whatever all of them have alike."""
    order = np.lexsort((read.columns["times"][positions], user_keys))
    positions = positions[order]
    rows = {"user_key": user_keys[order], "item_key": item_keys[read.columns["items"][positions]]}
    alike = {}
    for name, column in (
        ("time", read.columns["times"][positions]),
        ("kind", read.columns["kinds"][positions]),
        ("value", _as_written(read.columns["values"][positions])),
    ):
        if abs(first := int(column[0])) < 2**53 and (column == first).all():
            alike[name] = first
        else:
            rows[name] = column
    if len(read.session_ids):
        sessions = read.columns["sessions"][positions]
        names = read.session_ids.ids.take(pa.array(sessions, mask=sessions < 0))
        rows["session"] = names.cast(pa.string())
    return pa.table(rows), alike


def _as_written(values: Array) -> Array:
    """4.1 as a float32 would read back as 4.099999904632568."""
    if (values == np.round(values)).all():
        return values.astype(np.float64)
    exact: Array = pc.cast(pc.cast(values, pa.string()), pa.float64()).to_numpy()
    return exact
