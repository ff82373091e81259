"""Jobs as their owners see them: submitting, following and cancelling."""

import time
import uuid
from collections import Counter
from typing import Any, Literal, TypeAlias

from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    Select,
    case,
    delete,
    exists,
    func,
    insert,
    select,
    update,
)

from app.errors import ConflictError, NotFoundError, TooManyError
from app.infra import logs
from app.infra.queue import LANES, Lane
from app.infra.tables import datasets, hands, jobs, trials
from app.services import webhooks
from app.services.service import Service, Session

JobKind: TypeAlias = Literal["import", "tuning", "training", "embedding", "undo", "export"]
Status: TypeAlias = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Trigger: TypeAlias = Literal["first", "schedule", "events"]

UNFINISHED = ("queued", "running")
DATA_KINDS = ("import", "undo")
"""They change the data, so later jobs wait for them."""

_PRECEDENT_JOBS, _PRECEDENTS_AN_ALGORITHM = 10, 3
_NEARLY_DONE = 0.99

_earlier = jobs.alias("earlier")
IS_READY: ColumnElement[bool] = (jobs.c.status == "queued") & ~exists().where(
    _earlier.c.dataset == jobs.c.dataset,
    _earlier.c.number < jobs.c.number,
    _earlier.c.kind.in_(DATA_KINDS),
    _earlier.c.status.in_(UNFINISHED),
)
_READY = select(jobs.c.id, jobs.c.kind).where(IS_READY).order_by(jobs.c.number)
HANDS = select(func.count()).where(hands.c.job == jobs.c.id).scalar_subquery()


def new_id() -> str:
    return uuid.uuid4().hex


def lane_of(kind: str) -> Lane:
    return "imports" if kind in DATA_KINDS else "models"


def require_room(session: Session) -> None:
    most = session.service.settings.max_queued_jobs
    queued = select(func.count()).where(jobs.c.status == "queued", jobs.c.dataset == session.key)
    if session.execute(queued).scalar_one() >= most:
        raise TooManyError(
            f"The dataset already has {most:,} queued jobs. Wait for some or cancel them, check "
            "that a worker is running, or raise RECENGINE_MAX_QUEUED_JOBS."
        )


def add(session: Session, kind: JobKind, request: dict[str, Any], job_id: str | None = None) -> str:
    """Call it outside any transaction, since it then wakes a worker."""
    job_id = record(session, kind, request, job_id)
    session.service.queue.wake(lane_of(kind), job_id)
    return job_id


def record(
    session: Session,
    kind: JobKind,
    request: dict[str, Any],
    job_id: str | None = None,
    trigger: Trigger | None = None,
) -> str:
    """A janitor wakes a worker for it within a second."""
    job_id = job_id or new_id()
    with session.writing(changes_data=False):
        require_room(session)
        session.execute(
            insert(jobs).values(
                id=job_id,
                dataset=session.key,
                kind=kind,
                request=request,
                status="queued",
                trigger=trigger,
                created_at=time.time(),
                request_id=logs.request_id.get(),
            )
        )
    return job_id


def ready_ids(service: Service, lane: Lane) -> list[str]:
    """Oldest first."""
    with service.database.connect() as connection:
        return [job_id for job_id, kind in connection.execute(_READY) if lane_of(kind) == lane]


def wake_ready(service: Service) -> None:
    """For jobs that are queued again, or no longer wait for an import, or whose message was lost."""
    for lane in LANES:
        service.queue.wake(lane, *ready_ids(service, lane))


def has_unfinished(session: Session, *kinds: str) -> bool:
    found = jobs.c.dataset == session.key, jobs.c.kind.in_(kinds), jobs.c.status.in_(UNFINISHED)
    return bool(session.execute(select(exists().where(*found))).scalar())


def _for_describing(service: Service) -> Select[*tuple[Any, ...]]:
    spent = _seconds_spent(service).label("spent")
    return (
        select(jobs, datasets.c.id.label("dataset_id"), HANDS.label("hands"), spent)
        .join(datasets, datasets.c.key == jobs.c.dataset)
        .where(datasets.c.id.is_not(None))
    )


def find(service: Service, job_id: str) -> dict[str, Any]:
    with service.database.connect() as connection:
        wanted = _for_describing(service).where(jobs.c.id == job_id)
        row = None if "\0" in job_id else connection.execute(wanted).first()
    if row is None:
        raise NotFoundError(f"There is no job {job_id!r}. GET /v1/datasets/{{id}}/jobs lists them.")
    return _described(row)


def request_id_of(service: Service, job_id: str) -> str | None:
    with service.database.connect() as connection:
        found: str | None = connection.scalar(select(jobs.c.request_id).where(jobs.c.id == job_id))
    return found


def latest(session: Session, count: int, offset: int) -> list[dict[str, Any]]:
    own = _for_describing(session.service).where(jobs.c.dataset == session.key)
    page = own.order_by(jobs.c.number.desc()).limit(count).offset(offset)
    return [_described(row) for row in session.execute(page)]


def _described(row: Row[Any]) -> dict[str, Any]:
    is_running, (progress, seconds_left) = row.status == "running", _pace(row, row.spent)
    return dict(row._mapping) | {
        "dataset": row.dataset_id,
        "progress": progress,
        "activity": row.activity if is_running else None,
        "workers": is_running + row.hands,
        "seconds_spent": round(row.spent, 3),
        "seconds_left": seconds_left if is_running else None,
    }


def _seconds_spent(service: Service) -> ColumnElement[float]:
    """The stored figure is as of the lease's last renewal, by the database's clock."""
    since = service.database.dialect.now - jobs.c.lease_ends_at + service.settings.lease_seconds
    return jobs.c.seconds_spent + case(((jobs.c.status == "running") & (since > 0), since), else_=0)


def _pace(job: Row[Any], spent: float) -> tuple[float, float | None]:
    """Its progress and the seconds left: by what it has reported, or by its time budget if sooner."""
    activity, progress, guesses = job.activity or {}, job.progress, []
    budget = activity.get("budget", {})
    if budget.get("seconds"):
        allowed = budget["seconds"] + activity["embeddingSeconds"]
        guesses.append(allowed - spent)
        progress = max(progress, round(min(spent / allowed, _NEARLY_DONE), 3))
    if job.progress and (budget.get("trials") or not guesses):
        guesses.append(spent * (1 - job.progress) / job.progress)
    return progress, round(max(0, min(guesses)), 1) if guesses else None


def list_trials(connection: Connection, job_id: str) -> list[dict[str, Any]]:
    rows = connection.execute(select(trials).where(trials.c.job == job_id).order_by("number"))
    return [row.record | {"status": row.status} for row in rows]


def precedents(session: Session) -> list[dict[str, Any]]:
    """The best few trials of each algorithm in the latest tuning jobs, also those that were stopped.

    The newest job comes first, and its best trial first. Two jobs' scores cannot be compared.
    """
    has_success = exists().where(trials.c.job == jobs.c.id, trials.c.status == "succeeded")
    tuned = select(jobs.c.id).filter_by(dataset=session.key, kind="tuning").where(has_success)
    latest_first = tuned.order_by(jobs.c.number.desc()).limit(_PRECEDENT_JOBS)
    found = []
    for job_id in session.execute(latest_first).scalars().all():
        scored = [t for t in list_trials(session.connection, job_id) if t["score"] is not None]
        counts: Counter[str] = Counter()
        for trial in sorted(scored, key=lambda trial: -trial["score"]):
            counts[trial["algorithm"]] += 1
            found += [trial] if counts[trial["algorithm"]] <= _PRECEDENTS_AN_ALGORITHM else []
    return found


def cancel(session: Session, job_id: str) -> None:
    with session.writing(changes_data=False):
        job = session.execute(select(jobs).where(jobs.c.id == job_id)).one()
        if job.status in UNFINISHED:
            if job.kind == "undo" and job.started_at is not None:
                raise ConflictError(
                    "An undo that has begun cannot be cancelled. Wait for it, then import the "
                    "file again."
                )
            if job.kind == "import" and job.result is not None:
                raise ConflictError("This import has stored its rows. Wait for it, then undo it.")
            end(session, job, "cancelled")
        elif job.status != "cancelled":
            raise ConflictError(f"The job has already {job.status}, and cannot be cancelled.")


def cancel_all(session: Session) -> None:
    own = jobs.c.dataset == session.key, jobs.c.status.in_(UNFINISHED)
    for job in session.execute(select(jobs).where(*own).order_by(jobs.c.number.desc())).all():
        end(session, job, "cancelled")


def end(session: Session, job: Row[Any], status: Status, **outcome: Any) -> None:
    """Call it while writing. A running job's workers find their leases gone, and stop."""
    ended = {"status": status, "ended_at": time.time(), "lease": None}
    outcome["seconds_spent"] = _seconds_spent(session.service)
    session.execute(update(jobs).where(jobs.c.id == job.id).values(**ended, **outcome))
    session.execute(delete(hands).where(hands.c.job == job.id))
    running = trials.c.job == job.id, trials.c.status == "running"
    session.execute(update(trials).where(*running).values(status="cancelled", hand=None, task=None))
    ended_ids = [job.id]
    if job.kind in DATA_KINDS and status != "succeeded":
        why = f"failed: {outcome['error']}" if status == "failed" else "was cancelled."
        waiting = (
            jobs.c.dataset == job.dataset,
            jobs.c.number > job.number,
            jobs.c.status == "queued",
        )
        error = f"This job was waiting for the {job.kind} {job.id}, which {why}"
        failing = update(jobs).where(*waiting).values(ended | {"status": "failed", "error": error})
        ended_ids += session.execute(failing.returning(jobs.c.id)).scalars().all()
    webhooks.announce(session, ended_ids)
