"""Removing what deleted datasets, failed imports, ended jobs and old requests leave behind."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, delete, exists, func, select, update

from app.infra import tables
from app.infra.artifacts import dataset_folder, job_folder
from app.infra.tables import datasets, events, impressions, items, jobs, users
from app.services.jobs import UNFINISHED
from app.services.service import NoDatasetError, Service, Session
from app.services.serving.impressions import KEPT_SECONDS, first_id_at

_ROWS_A_CHUNK = 20_000


class _ImportStartedError(Exception):
    pass


def _delete_some(
    connection: Connection, dataset: int, column: Column[Any], start: Any, *conditions: Any
) -> Any:
    """Delete a chunk of rows from `start` on, in the column's order. Returns where to go on."""
    scope: list[ColumnElement[bool]] = [column.table.c.dataset == dataset]
    scope += [] if start is None else [column > start]
    ahead = select(column).where(*scope).order_by(column).offset(_ROWS_A_CHUNK).limit(1)
    stop = connection.execute(ahead).scalar()
    scope += [] if stop is None else [column <= stop]
    connection.execute(delete(column.table).where(*scope, *conditions))
    return stop


def discard_unpublished(writing: Callable[[], AbstractContextManager[Session]]) -> None:
    """Undo an import that never finished. Each `writing()` must keep other imports out."""
    with writing() as session:
        if not session.execute(select(datasets.c.staging).filter_by(key=session.key)).scalar():
            return
    for column in (events.c.user_key, users.c.key, items.c.key):
        table, start, is_done = column.table, None, False
        while not is_done:
            with writing() as session:
                unpublished = table.c.source > session.state.published_import
                start = _delete_some(session.connection, session.key, column, start, unpublished)
                if is_done := start is None:
                    pending = table.c.dataset == session.key, table.c.pending.is_not(None)
                    session.execute(update(table).where(*pending).values(pending=None))
    with writing() as session:
        session.update(staging=False)


def _running_import(dataset: Any) -> Any:
    return exists().where(
        jobs.c.dataset == dataset, jobs.c.kind == "import", jobs.c.status == "running"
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
        for column in (events.c.user_key, users.c.key, items.c.key, impressions.c.id):
            start, is_done = None, False
            while not is_done:
                with service.database.writing() as connection:
                    start = _delete_some(connection, dataset, column, start)
                is_done = start is None
                time.sleep(0.005)  # other datasets' writers get their turn
        service.artifacts.delete_folder(dataset_folder(dataset))
        with service.database.writing() as connection:
            for table in tables.metadata.tables.values():
                owner = table.c.key if table is datasets else table.c.dataset
                connection.execute(delete(table).where(owner == dataset))


def delete_files_of_ended_jobs(service: Service) -> None:
    for dataset, job_id in service.artifacts.job_folders():
        with service.database.connect() as connection:
            status = connection.execute(select(jobs.c.status).where(jobs.c.id == job_id)).scalar()
        # An upload is stored just before its job is, so a missing job may be about to appear.
        if status is not None and status not in UNFINISHED:
            service.artifacts.delete_folder(job_folder(dataset, job_id))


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
