"""Old models and jobs, and files that nothing needs any more."""

import time
from collections.abc import Callable
from contextlib import suppress
from itertools import dropwhile

from sqlalchemy import Connection, Table, delete, exists, func, select

from app.errors import ConflictError, NotFoundError
from app.infra import tables
from app.infra.artifacts import ABANDONED_SECONDS, Folder, model_folder
from app.services import import_records, jobs, models
from app.services.entities import in_chunks
from app.services.service import Service, Session

EXPORT_HOURS = 24
"""Exports name users, who may have been deleted since."""

_MODEL_SECONDS = 3600
_JOB_DAYS, _KEPT_JOBS = 90, 100
_JOBS_A_TRANSACTION = 100


def expire_models(service: Service) -> None:
    _where_crowded(service, tables.models, service.settings.kept_models, _expire_models)


def expire_jobs(service: Service) -> None:
    _where_crowded(service, tables.jobs, _KEPT_JOBS, _expire_jobs)


def _where_crowded(
    service: Service, table: Table, kept: int, expire: Callable[[Session], None]
) -> None:
    crowded = select(table.c.dataset).group_by(table.c.dataset).having(func.count() > kept)
    with service.database.connect() as connection:
        keys = connection.scalars(crowded).all()
    for key in keys:
        with suppress(NotFoundError), service.open(key) as session:
            expire(session)


def _expire_models(session: Session) -> None:
    for model_id in _old_models(session):
        with suppress(ConflictError, NotFoundError):
            _expire_model(session, model_id)


def _old_models(session: Session) -> list[str]:
    stored = tables.models.c
    newest_first = select(stored.id, stored.created_at).order_by(stored.created_at.desc())
    rows = session.execute(newest_first.where(stored.dataset == session.key)).all()
    return [
        row.id
        for row in rows[session.service.settings.kept_models :]
        if row.created_at < time.time() - _MODEL_SECONDS
    ]


def _expire_model(session: Session, model_id: str) -> None:
    """`models.forget` refuses the models that are in use."""
    with session.writing():
        if model_id in session.config.promotions[-2:] or jobs.has_unfinished(session, "export"):
            raise ConflictError("A rollback or an export may need this model.")
        models.forget(session, model_id)
    session.service.artifacts.discard_folder(model_folder(session.key, model_id))


def _expire_jobs(session: Session) -> None:
    with session.snapshot():
        unneeded = _old_jobs(session) - _jobs_of_models(session) - _jobs_of_imports(session)
    for some in in_chunks(sorted(unneeded), _JOBS_A_TRANSACTION):
        with session.writing(changes_data=False):
            for job in (tables.trials.c.job, tables.imports.c.job, tables.jobs.c.id):
                session.execute(
                    delete(job.table).filter_by(dataset=session.key).where(job.in_(some))
                )


def _old_jobs(session: Session) -> set[str]:
    """The newest of each sort stay: automatic jobs are timed from them, and searches start there."""
    job, trial = tables.jobs.c, tables.trials.c
    has_success = exists().where(trial.job == job.id, trial.status == "succeeded")
    sort = job.kind, job.status, job.trigger.is_(None), has_success
    place = func.row_number().over(partition_by=sort, order_by=job.number.desc()).label("place")
    own = select(job.id, job.ended_at, place).filter_by(dataset=session.key).subquery()
    old = own.c.place > _KEPT_JOBS, own.c.ended_at < time.time() - _JOB_DAYS * 86_400
    return set(session.execute(select(own.c.id).where(*old)).scalars())


def _jobs_of_models(session: Session) -> set[str]:
    """Each one's own, and the latest search that found its recipe, whose plan retuning repeats."""
    job = tables.jobs.c
    stored = select(*tables.models.c["job", "algorithm", "params"]).filter_by(dataset=session.key)
    searches = session.execute(
        select(job.id, job.result["algorithm"], job.result["params"])
        .filter_by(dataset=session.key, kind="tuning", status="succeeded")
        .order_by(job.number.desc())
    ).all()
    needed = set()
    for own, *recipe in session.execute(stored):
        needed |= {own, next((id_ for id_, *found in searches if found == recipe), own)}
    return needed


def _jobs_of_imports(session: Session) -> set[str]:
    """From the oldest that can be undone on; and each source's latest, where its next one starts."""
    own = select(*tables.imports.c["job", "status", "feed"]).filter_by(dataset=session.key)
    records = session.execute(own.order_by(tables.imports.c.source)).all()
    open_ones = dropwhile(lambda record: record.status in ("settled", "undone"), records)
    latest = {r.feed: r.job for r in records if r.feed and r.status in import_records.STANDING}
    return {record.job for record in open_ones} | set(latest.values())


def delete_unneeded_files(service: Service) -> None:
    for folder, files in service.artifacts.folders().items():
        with service.database.connect() as connection:
            is_unneeded = _is_unneeded(connection, folder, max(f.written_at for f in files))
        if is_unneeded:
            service.artifacts.delete_folder(str(folder))


def _is_unneeded(connection: Connection, folder: Folder, written_at: float) -> bool:
    table = tables.models if folder.kind == "models" else tables.jobs
    row = connection.execute(select(table).filter_by(dataset=folder.dataset, id=folder.id)).first()
    if row is not None:
        if folder.kind == "models" or row.status in jobs.UNFINISHED:
            return False
        return folder.kind == "jobs" or bool(row.ended_at < time.time() - EXPORT_HOURS * 3600)
    # A file is stored just before its row. One that is older than its dataset belongs to another
    # database, which a wrong setting has pointed at this store.
    since = connection.scalar(select(tables.datasets.c.created_at).filter_by(key=folder.dataset))
    return since is not None and int(since) <= written_at < time.time() - ABANDONED_SECONDS
