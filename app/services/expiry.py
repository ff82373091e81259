"""Old models, and files that nothing needs any more."""

import time
from contextlib import suppress

from sqlalchemy import Connection, func, select

from app.errors import ConflictError, NotFoundError
from app.infra import tables
from app.infra.artifacts import ABANDONED_SECONDS, Folder, model_folder
from app.services import jobs, models
from app.services.service import Service, Session

EXPORT_HOURS = 24
"""Exports name users, who may have been deleted since."""

_MODEL_SECONDS = 3600


def expire_models(service: Service) -> None:
    owner = tables.models.c.dataset
    crowded = select(owner).group_by(owner).having(func.count() > service.settings.kept_models)
    with service.database.connect() as connection:
        keys = connection.scalars(crowded).all()
    for key in keys:
        with suppress(NotFoundError), service.open(key) as session:
            for model_id in _old_models(session):
                with suppress(ConflictError, NotFoundError):
                    _expire(session, model_id)


def _old_models(session: Session) -> list[str]:
    stored = tables.models.c
    newest_first = select(stored.id, stored.created_at).order_by(stored.created_at.desc())
    rows = session.execute(newest_first.where(stored.dataset == session.key)).all()
    return [
        row.id
        for row in rows[session.service.settings.kept_models :]
        if row.created_at < time.time() - _MODEL_SECONDS
    ]


def _expire(session: Session, model_id: str) -> None:
    """`models.forget` refuses the models that are in use."""
    with session.writing():
        if model_id in session.config.promotions[-2:] or jobs.has_unfinished(session, "export"):
            raise ConflictError("A rollback or an export may need this model.")
        models.forget(session, model_id)
    session.service.artifacts.discard_folder(model_folder(session.key, model_id))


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
