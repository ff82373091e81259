"""Jobs as workers see them. Only the holder of a job's lease can write on its behalf."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

from sqlalchemy import Row, func, insert, select, update

from app.infra.tables import jobs, trials
from app.services import jobs as job_records
from app.services.service import NoDatasetError, Service, Session
from recengine.search.runners import PROCESS_DIED
from recengine.search.trials import Trial

_MOST_JOB_CRASHES = 3
_MOST_TRIAL_CRASHES = 2
_SECONDS_BETWEEN_PROGRESS = 0.25


class LeaseLostError(Exception):
    """The job was cancelled, or given to another worker."""


class Lease:
    def __init__(self, service: Service, job: Row[Any]) -> None:
        self.service, self.job = service, job
        self._is_held = (jobs.c.id == job.id) & (jobs.c.lease == job.lease)
        self._taken_at = time.monotonic()
        self._progress_at = 0.0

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
        late = jobs.c.status == "running", jobs.c.lease_ends_at < service.database.dialect.now
        with service.database.connect() as connection:
            return [cls(service, job) for job in connection.execute(select(jobs).where(*late))]

    def current_status(self) -> str:
        """The job's status, or "lost" if it is now another worker's."""
        with self.service.database.connect() as connection:
            job = connection.execute(select(jobs).where(jobs.c.id == self.job.id)).first()
        if job is None or (job.status in job_records.UNFINISHED and job.lease != self.job.lease):
            return "lost"
        return str(job.status)

    def renew(self) -> None:
        self._update(
            lease_ends_at=self.service.database.dialect.now + self.service.settings.lease_seconds,
            seconds_spent=self.job.seconds_spent + time.monotonic() - self._taken_at,
        )

    def report_progress(self, share: float) -> None:
        if time.monotonic() > self._progress_at + _SECONDS_BETWEEN_PROGRESS:
            self._progress_at = time.monotonic()
            self._update(jobs.c.progress < share, progress=round(share, 3))

    def _update(self, *conditions: Any, **values: Any) -> None:
        with self.service.database.writing() as connection:
            connection.execute(update(jobs).where(self._is_held, *conditions).values(**values))

    def busy_jobs_on_machine(self) -> int:
        same = (
            jobs.c.status == "running",
            jobs.c.machine == self.job.machine,
            jobs.c.kind.not_in(job_records.DATA_KINDS),
        )
        with self.service.database.connect() as connection:
            return connection.execute(select(func.count()).where(*same)).scalar_one()

    @contextmanager
    def writing(self, changes_data: bool = True) -> Iterator[Session]:
        try:
            with self.service.open(self.job.dataset) as session, session.writing(changes_data):
                held = select(jobs.c.id).where(self._is_held).with_for_update()
                if session.execute(held).first() is None:
                    raise LeaseLostError
                yield session
        except NoDatasetError:
            raise LeaseLostError from None

    def record(self, trial: Trial) -> None:
        values = {"status": trial.status, "record": trial.model_dump(mode="json")}
        with self.writing(changes_data=False) as session:
            own = trials.c.job == self.job.id, trials.c.number == trial.number
            if not session.execute(update(trials).where(*own).values(values)).rowcount:
                names = {"job": self.job.id, "number": trial.number, "dataset": session.key}
                session.execute(insert(trials).values(names | values))
            if trial.status != "running":
                session.execute(update(jobs).where(self._is_held).values(crashes=0))

    def earlier_trials(self) -> list[Trial]:
        with self.service.database.connect() as connection:
            return [
                Trial.parse(trial) for trial in job_records.list_trials(connection, self.job.id)
            ]

    def succeed(self, session: Session, result: dict[str, Any]) -> None:
        """Call it in the transaction that publishes the job's work."""
        job_records.end(session, self.job, "succeeded", result=result, progress=1)

    def fail(self, error: str) -> None:
        with suppress(LeaseLostError), self.writing(changes_data=False) as session:
            job_records.end(session, self.job, "failed", error=error.replace("\0", ""))

    def release(self, crashed: bool) -> None:
        """Queue the job again. Whatever keeps crashing is failed, or it would run for ever."""
        with suppress(LeaseLostError), self.writing(changes_data=False) as session:
            crashes = session.execute(select(jobs.c.crashes).where(self._is_held)).scalar_one()
            if crashed:
                crashes = 0 if self._blame_running_trials(session) else crashes + 1
            if crashes >= _MOST_JOB_CRASHES:
                error = (
                    f"The job was interrupted {crashes} times in a row, most likely for lack of "
                    "memory. The worker's log may say more."
                )
                job_records.end(session, self.job, "failed", error=error)
            else:
                queued = {"status": "queued", "lease": None, "crashes": crashes}
                session.execute(update(jobs).where(self._is_held).values(queued))

    def _blame_running_trials(self, session: Session) -> bool:
        """Whether any was given up on."""
        running = trials.c.job == self.job.id, trials.c.status == "running"
        session.execute(update(trials).where(*running).values(crashes=trials.c.crashes + 1))
        hopeless = select(trials).where(*running, trials.c.crashes >= _MOST_TRIAL_CRASHES)
        given_up = session.execute(hopeless).all()
        for trial in given_up:
            failed = {"status": "failed", "record": trial.record | {"error": PROCESS_DIED}}
            own = trials.c.job == self.job.id, trials.c.number == trial.number
            session.execute(update(trials).where(*own).values(failed))
        return bool(given_up)
