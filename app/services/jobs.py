"""Jobs as their owners see them: submitting, following and cancelling."""

import time
import uuid
from typing import Any, Literal, TypeAlias

from sqlalchemy import ColumnElement, Connection, Row, exists, insert, select, update

from app.errors import ConflictError, NotFoundError
from app.infra.queue import Lane
from app.infra.tables import datasets, jobs, trials
from app.services.service import Service, Session

JobKind: TypeAlias = Literal["import", "tuning", "training", "embedding", "undo", "export"]
Status: TypeAlias = Literal["queued", "running", "succeeded", "failed", "cancelled"]

UNFINISHED = ("queued", "running")
DATA_KINDS = ("import", "undo")
"""They change the data, so later jobs wait for them."""

_earlier = jobs.alias("earlier")
IS_READY: ColumnElement[bool] = (jobs.c.status == "queued") & ~exists().where(
    _earlier.c.dataset == jobs.c.dataset,
    _earlier.c.number < jobs.c.number,
    _earlier.c.kind.in_(DATA_KINDS),
    _earlier.c.status.in_(UNFINISHED),
)


def new_id() -> str:
    return uuid.uuid4().hex


def lane_of(kind: str) -> Lane:
    return "imports" if kind in DATA_KINDS else "models"


def add(session: Session, kind: JobKind, request: dict[str, Any], job_id: str | None = None) -> str:
    job_id = job_id or new_id()
    with session.writing(changes_data=False):
        session.execute(
            insert(jobs).values(
                id=job_id,
                dataset=session.key,
                kind=kind,
                request=request,
                status="queued",
                created_at=time.time(),
            )
        )
    session.service.queue.wake(lane_of(kind), job_id)
    return job_id


def ready_ids(service: Service, lane: Lane, dataset: int | None = None) -> list[str]:
    """Oldest first."""
    ready = select(jobs.c.id, jobs.c.kind).where(IS_READY).order_by(jobs.c.number)
    with service.database.connect() as connection:
        rows = connection.execute(ready if dataset is None else ready.filter_by(dataset=dataset))
        return [job_id for job_id, kind in rows if lane_of(kind) == lane]


def has_unfinished(session: Session, *kinds: str) -> bool:
    found = jobs.c.dataset == session.key, jobs.c.kind.in_(kinds), jobs.c.status.in_(UNFINISHED)
    return bool(session.execute(select(exists().where(*found))).scalar())


_WITH_DATASET = (
    select(jobs, datasets.c.id.label("dataset_id"))
    .join(datasets, datasets.c.key == jobs.c.dataset)
    .where(datasets.c.id.is_not(None))
)


def find(service: Service, job_id: str) -> dict[str, Any]:
    with service.database.connect() as connection:
        row = connection.execute(_WITH_DATASET.where(jobs.c.id == job_id)).first()
    if row is None:
        raise NotFoundError(f"There is no job {job_id!r}. GET /v1/datasets/{{id}}/jobs lists them.")
    return _described(row)


def latest(session: Session, count: int, offset: int) -> list[dict[str, Any]]:
    own = _WITH_DATASET.where(jobs.c.dataset == session.key).order_by(jobs.c.number.desc())
    return [_described(row) for row in session.execute(own.limit(count).offset(offset))]


def _described(row: Row[Any]) -> dict[str, Any]:
    return dict(row._mapping) | {"dataset": row.dataset_id}


def list_trials(connection: Connection, job_id: str) -> list[dict[str, Any]]:
    rows = connection.execute(select(trials).where(trials.c.job == job_id).order_by("number"))
    return [row.record | {"status": row.status} for row in rows]


def latest_trials_of(session: Session, algorithm: str) -> list[dict[str, Any]]:
    """From the dataset's latest tuning job that succeeded with this algorithm."""
    tuned = select(jobs.c.id).filter_by(dataset=session.key, kind="tuning", status="succeeded")
    for job_id in session.execute(tuned.order_by(jobs.c.number.desc())).scalars().all():
        found = [t for t in list_trials(session.connection, job_id) if t["algorithm"] == algorithm]
        if any(trial["status"] == "succeeded" for trial in found):
            return found
    return []


def cancel(session: Session, job_id: str) -> None:
    with session.writing(changes_data=False):
        job = session.execute(select(jobs).where(jobs.c.id == job_id)).one()
        if job.status in UNFINISHED:
            if job.kind == "undo" and job.started_at is not None:
                raise ConflictError(
                    "An undo that has begun cannot be cancelled. Wait for it, then import the "
                    "file again."
                )
            end(session, job, "cancelled")
        elif job.status != "cancelled":
            raise ConflictError(f"The job has already {job.status}, and cannot be cancelled.")


def cancel_all(session: Session) -> None:
    own = jobs.c.dataset == session.key, jobs.c.status.in_(UNFINISHED)
    for job in session.execute(select(jobs).where(*own).order_by(jobs.c.number.desc())).all():
        end(session, job, "cancelled")


def end(session: Session, job: Row[Any], status: Status, **outcome: Any) -> None:
    """Call it while writing. A running job's worker finds its lease gone, and stops."""
    ended = {"status": status, "ended_at": time.time(), "lease": None}
    session.execute(update(jobs).where(jobs.c.id == job.id).values(**ended, **outcome))
    running = trials.c.job == job.id, trials.c.status == "running"
    session.execute(update(trials).where(*running).values(status="cancelled"))
    if job.kind in DATA_KINDS and status != "succeeded":
        why = f"failed: {outcome['error']}" if status == "failed" else "was cancelled."
        waiting = (
            jobs.c.dataset == job.dataset,
            jobs.c.number > job.number,
            jobs.c.status == "queued",
        )
        error = f"This job was waiting for the {job.kind} {job.id}, which {why}"
        session.execute(
            update(jobs).where(*waiting).values(ended | {"status": "failed", "error": error})
        )
