"""Jobs as workers see them. Only the holder of a job's lease can write on its behalf."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

from cachetools import TTLCache, cached
from sqlalchemy import Row, Table, exists, func, insert, select, update

from app.errors import UnavailableError
from app.infra.tables import hands, jobs, trials
from app.services import jobs as job_records
from app.services.service import NoDatasetError, Service, Session
from recengine.parallel.pool import Cores, usable_cores
from recengine.search.runners import PROCESS_DIED
from recengine.search.trials import Trial

_MOST_JOB_CRASHES = 3
_MOST_TRIAL_CRASHES = 2
_SECONDS_BETWEEN_PROGRESS = 0.25


class LeaseLostError(Exception):
    """The job was cancelled, or given to another worker."""


class Lease:
    def __init__(self, service: Service, job: Row[Any]) -> None:
        self.service, self.job, self.job_id, self.token = service, job, job.id, job.lease
        self._is_held = (jobs.c.id == job.id) & (jobs.c.lease == job.lease)
        self._taken_at = self._clock()
        self._progress_at = 0.0
        self._activity: dict[str, Any] = {}

    @classmethod
    def claim(cls, service: Service, job_id: str, machine: str) -> Self | None:
        """None if the job has ended, is running elsewhere, or still waits for an import."""
        claiming = (
            update(jobs)
            .where(jobs.c.id == job_id, job_records.IS_READY)
            .values(
                status="running",
                lease=job_records.new_id(),
                lease_ends_at=service.database.dialect.now + service.settings.lease_seconds,
                machine=machine,
                started_at=func.coalesce(jobs.c.started_at, time.time()),
            )
        )
        with service.database.writing() as connection:
            job = connection.execute(claiming.returning(jobs)).first()
        return None if job is None else cls(service, job)

    @classmethod
    def find(cls, service: Service, token: str) -> Self | None:
        held = jobs.c.status == "running", jobs.c.lease == token
        with service.database.connect() as connection:
            job = connection.execute(select(jobs).where(*held)).first()
        return None if job is None else cls(service, job)

    @classmethod
    def expired(cls, service: Service) -> list[Self]:
        return [cls(service, job) for job in late_rows(service, jobs, jobs.c.status == "running")]

    def current_status(self) -> str:
        """The job's status, or "lost" if it is now another worker's."""
        with self.service.database.connect() as connection:
            job = connection.execute(select(jobs).where(jobs.c.id == self.job.id)).first()
        if job is None or (job.status in job_records.UNFINISHED and job.lease != self.job.lease):
            return "lost"
        return str(job.status)

    def must_stop(self) -> bool:
        return self.current_status() not in ("running", "succeeded")

    @property
    def seconds_spent(self) -> float:
        """By every worker that has held the job."""
        return float(self.job.seconds_spent + self._clock() - self._taken_at)

    def _clock(self) -> float:
        """It stands still while the artifact store is away, so that a budget is not used up."""
        return time.monotonic() - self.service.artifacts.seconds_waited

    def renew(self) -> None:
        self.update(
            lease_ends_at=self.service.database.dialect.now + self.service.settings.lease_seconds,
            seconds_spent=self.seconds_spent,
        )

    def report_progress(self, share: float) -> None:
        if time.monotonic() > self._progress_at + _SECONDS_BETWEEN_PROGRESS:
            self._progress_at = time.monotonic()
            self._report(jobs.c.progress < share, progress=round(share, 3))

    def report_activity(self, **changes: Any) -> None:
        if (activity := self._activity | changes) != self._activity:
            self._activity = activity
            self._report(activity=activity)

    def _report(self, *conditions: Any, **values: Any) -> None:
        """Hours of training must not be lost because the database was restarted meanwhile."""
        with suppress(UnavailableError):
            self.update(*conditions, **values)

    def update(self, *conditions: Any, **values: Any) -> None:
        with self.service.database.writing() as connection:
            connection.execute(update(jobs).where(self._is_held, *conditions).values(**values))

    @contextmanager
    def writing(self, changes_data: bool = True) -> Iterator[Session]:
        with writing_to(self.service, self.job.dataset, changes_data) as session:
            self.require(session)
            yield session

    def require(self, session: Session) -> None:
        """Call it while writing."""
        held = select(jobs.c.id).where(self._is_held).with_for_update()
        if session.execute(held).first() is None:
            raise LeaseLostError

    def record(self, trial: Trial) -> None:
        """A trial that a hand has ended is never set running again."""
        values = {"status": trial.status, "record": trial.model_dump(mode="json")}
        own = trials.c.job == self.job.id, trials.c.number == trial.number
        with self.writing(changes_data=False) as session:
            if trial.status != "running":
                session.execute(update(jobs).where(self._is_held).values(crashes=0))
            if session.execute(select(trials.c.number).where(*own)).first() is None:
                names = {"job": self.job.id, "number": trial.number, "dataset": session.key}
                session.execute(insert(trials).values(names | values))
            elif trial.status != "running":
                session.execute(update(trials).where(*own).values(hand=None, task=None, **values))

    def earlier_trials(self) -> list[Trial]:
        with self.service.database.connect() as connection:
            return [
                Trial.parse(trial) for trial in job_records.list_trials(connection, self.job.id)
            ]

    def succeed(self, session: Session, result: dict[str, Any]) -> None:
        """Call it in the transaction that publishes the job's work."""
        job_records.end(session, self.job, "succeeded", result=result, progress=1)

    def fail(self, error: str) -> None:
        storable = error.replace("\0", "").encode(errors="replace").decode()
        with suppress(LeaseLostError), self.writing(changes_data=False) as session:
            job_records.end(session, self.job, "failed", error=storable)

    def release(self, crashed: bool) -> None:
        """Queue the job again. Whatever keeps crashing is failed, or it would run for ever."""
        with suppress(LeaseLostError), self.writing(changes_data=False) as session:
            crashes = session.execute(select(jobs.c.crashes).where(self._is_held)).scalar_one()
            if crashed:
                own = trials.c.job == self.job.id, trials.c.hand.is_(None)
                crashes = 0 if blame_trials(session, *own) else crashes + 1
            if crashes >= _MOST_JOB_CRASHES:
                error = (
                    f"The job was interrupted {crashes} times in a row, most likely for lack of "
                    "memory or of space for the database. The worker's log may say more."
                )
                job_records.end(session, self.job, "failed", error=error)
            else:
                queued = {"status": "queued", "lease": None, "crashes": crashes}
                session.execute(update(jobs).where(self._is_held).values(queued))


@contextmanager
def writing_to(service: Service, dataset: int, changes_data: bool = False) -> Iterator[Session]:
    try:
        with service.open(dataset) as session, session.writing(changes_data):
            yield session
    except NoDatasetError:
        raise LeaseLostError from None


def late_rows(service: Service, table: Table, *conditions: Any) -> list[Row[Any]]:
    """Those whose leases have run out, at a moment when nothing keeps them from being renewed."""
    late = select(table).where(table.c.lease_ends_at < service.database.dialect.now, *conditions)
    with service.database.writing() as connection:
        return list(connection.execute(late.with_for_update(skip_locked=True)))


def blame_trials(session: Session, *conditions: Any) -> bool:
    """Count a crash against these trials, if they are running. Whether any was given up on."""
    running = *conditions, trials.c.status == "running"
    session.execute(update(trials).where(*running).values(crashes=trials.c.crashes + 1))
    hopeless = select(trials).where(*running, trials.c.crashes >= _MOST_TRIAL_CRASHES)
    given_up = session.execute(hopeless).all()
    for trial in given_up:
        failed = {"status": "failed", "record": trial.record | {"error": PROCESS_DIED}}
        own = trials.c.job == trial.job, trials.c.number == trial.number
        session.execute(update(trials).where(*own).values(failed))
    return bool(given_up)


def fair_share(service: Service, machine: str) -> Cores:
    """A machine's cores are divided among its jobs, and its hands that have a trial."""
    leading = select(func.count()).where(
        jobs.c.status == "running",
        jobs.c.machine == machine,
        jobs.c.kind.not_in(job_records.DATA_KINDS),
    )
    has_trial = exists().where(trials.c.job == hands.c.job, trials.c.hand == hands.c.token)
    helping = select(func.count()).where(hands.c.machine == machine, has_trial)
    busy = select(leading.scalar_subquery() + helping.scalar_subquery())
    share = usable_cores()

    @cached(TTLCache(1, ttl=0.5), lock=threading.Lock())
    def cores() -> int:
        nonlocal share
        with suppress(UnavailableError), service.database.connect() as connection:
            share = max(1, usable_cores() // max(1, int(connection.execute(busy).scalar_one())))
        return share

    return cores
