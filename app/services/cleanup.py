"""Removing what deleted datasets, failed imports and old requests leave behind."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, delete, exists, func, select

from app.infra import tables
from app.infra.artifacts import dataset_folder
from app.infra.tables import (
    datasets,
    events,
    impressions,
    items,
    jobs,
    property_changes,
    repeats,
    users,
)
from app.services import pending
from app.services.jobs import DATA_KINDS
from app.services.service import NoDatasetError, Service, Session
from app.services.serving.impressions import KEPT_SECONDS, first_id_at
from app.services.sweeps import Span, Writing, chunk_end, sweep

# What an import writes, each by the column that orders it.
_IMPORTED = (
    repeats.c.user_key,
    events.c.user_key,
    property_changes.c.key,
    users.c.key,
    items.c.key,
)
_OTHER_LARGE = (
    impressions.c.id,
    tables.image_vectors.c.item_key,
    tables.participants.c.user_key,
    tables.responses.c.user_key,
)


class _ImportStartedError(Exception):
    pass


def _delete_some(
    connection: Connection, dataset: int, column: Column[Any], start: Any, *conditions: Any
) -> Any:
    """Delete a chunk of rows from `start` on, in the column's order. Returns where to go on."""
    stop = chunk_end(connection, dataset, column, start)
    scope: list[ColumnElement[bool]] = [column.table.c.dataset == dataset]
    scope += [] if start is None else [column > start]
    scope += [] if stop is None else [column <= stop]
    connection.execute(delete(column.table).where(*scope, *conditions))
    return stop


def discard_unpublished(writing: Writing) -> None:
    """Undo an import that never finished. Each `writing()` must keep other imports out."""
    with writing() as session:
        if not session.execute(select(datasets.c.staging).filter_by(key=session.key)).scalar():
            return

    def discard(column: Column[Any], session: Session, span: Span) -> None:
        # A merge can turn an event into a repeat at any time, so the two go together.
        for each in (column, repeats.c.user_key) if column is events.c.user_key else (column,):
            unpublished = each.table.c.source > session.state.published_import
            session.execute(delete(each.table).where(span.of(session, each), unpublished))

    for column in _IMPORTED[1:]:
        sweep(writing, column, partial(discard, column))
    pending.drop(writing)
    with writing() as session:
        session.update(staging=False)


def _running_import(dataset: Any) -> Any:
    return exists().where(
        jobs.c.dataset == dataset, jobs.c.kind.in_(DATA_KINDS), jobs.c.status == "running"
    )


def discard_abandoned_imports(service: Service) -> None:
    @contextmanager
    def writing(dataset: int) -> Iterator[Session]:
        with service.open(dataset) as session, session.writing(changes_data=False):
            if session.execute(select(_running_import(dataset))).scalar():
                raise _ImportStartedError
            yield session

    for dataset in _dataset_keys(service, datasets.c.staging, ~_running_import(datasets.c.key)):
        with suppress(_ImportStartedError, NoDatasetError):
            discard_unpublished(partial(writing, dataset))


def purge_deleted_datasets(service: Service) -> None:
    for dataset in _dataset_keys(service, datasets.c.id.is_(None)):
        for column in (*_IMPORTED, *_OTHER_LARGE):
            start, is_done = None, False
            while not is_done:
                with service.database.writing() as connection:
                    start = _delete_some(connection, dataset, column, start)
                is_done = start is None
                time.sleep(0.005)  # other datasets' writers get their turn
        service.artifacts.delete_folder(dataset_folder(dataset))
        with service.database.writing() as connection:
            for table in tables.metadata.tables.values():
                if "dataset" in table.c:
                    connection.execute(delete(table).filter_by(dataset=dataset))
            connection.execute(delete(datasets).filter_by(key=dataset))


def expire_impressions(service: Service) -> None:
    old = impressions.c.id < first_id_at(time.time() - KEPT_SECONDS)
    for dataset in _dataset_keys(service):
        oldest = select(func.min(impressions.c.id)).where(impressions.c.dataset == dataset, old)
        while True:
            with service.database.writing() as connection:
                if connection.execute(oldest).scalar() is None:
                    break
                _delete_some(connection, dataset, impressions.c.id, None, old)
            time.sleep(0.005)


def _dataset_keys(service: Service, *conditions: Any) -> list[int]:
    with service.database.connect() as connection:
        return list(connection.scalars(select(datasets.c.key).where(*conditions)))
