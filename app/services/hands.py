"""Free workers lend a hand with the trials of a job whose lease another worker holds.

The job's worker gives a trial to a hand by writing both into the trial's row, and the hand writes
the outcome there. Each has a lease of its own, so either can be lost without the other's trials.
After a write, each nudges the other: the job's worker under the job's id, a hand under its token.
"""

import time
from contextlib import suppress
from typing import Any, NamedTuple, Self

from sqlalchemy import Connection, Row, delete, exists, func, insert, select, update

from app.infra.database import Query
from app.infra.tables import hands, jobs, trials
from app.services import jobs as job_records
from app.services.leases import Lease, LeaseLostError, blame_trials, late_rows, writing_to
from app.services.service import Service
from recengine.search.tasks import Task
from recengine.search.trials import Trial

_HELD = "hands LEFT JOIN trials ON trials.job = hands.job AND trials.hand = hands.token"
_CREW = Query(f"SELECT token, slots, trials.number FROM {_HELD} WHERE hands.job = :job")
_ORDERS = Query(
    f"SELECT hands_wanted, trials.number FROM {_HELD} JOIN jobs ON jobs.id = hands.job "
    "WHERE token = :token"
)
_OPEN_JOBS = (
    select(jobs.c.id, jobs.c.dataset)
    .where(jobs.c.status == "running", jobs.c.hands_wanted > job_records.HANDS)
    .order_by(job_records.HANDS, jobs.c.number)
)


def invite_if_wanted(service: Service) -> None:
    with service.database.connect() as connection:
        is_wanted = connection.execute(_OPEN_JOBS).first() is not None
    if is_wanted:
        service.queue.invite_hand()


def _clock_lead(service: Service, connection: Connection) -> float:
    """How far this host's clock is ahead of the database's, by which a stored task's times go."""
    shared: float = connection.execute(select(service.database.dialect.now)).scalar_one()
    return time.time() - shared


def _shifted(task: Task, seconds: float) -> Task:
    times = {"began": task.began, "deadline": task.deadline}
    return task.model_copy(update={name: at + seconds for name, at in times.items() if at})


class Roll(NamedTuple):
    free: list[str]
    """A hand's token for each further trial that it could take."""
    held: set[int]
    """The numbers of the trials that hands have."""


class Crew:
    """A job's hands, as the holder of its lease sees them."""

    def __init__(self, lease: Lease) -> None:
        self._lease, self._service, self._job = lease, lease.service, lease.job.id

    def want(self, count: int) -> None:
        """With 0, the hands leave as their trials end."""
        self._lease.update(hands_wanted=count)
        if count:
            self._service.queue.invite_hand()
        else:
            for token in self.roll().free:
                self._service.queue.nudge(token)

    def roll(self) -> Roll:
        with self._service.database.connect() as connection:
            rows = _CREW(connection, job=self._job).fetchall()
        free = {token: slots for token, slots, _ in rows}
        for token, _, number in rows:
            free[token] -= number is not None
        return Roll(
            [token for token, count in free.items() for _ in range(count)],
            {number for _, _, number in rows if number is not None},
        )

    def give(self, task: Task, token: str) -> bool:
        """False if that hand has just left."""
        is_willing = exists().where(hands.c.token == token, hands.c.slots > 0)
        own = trials.c.job == self._job, trials.c.number == task.trial.number
        giving = update(trials).where(*own, is_willing)
        with self._lease.writing(changes_data=False) as session:
            stored = _shifted(task, -_clock_lead(self._service, session.connection))
            given = session.execute(giving.values(hand=token, task=stored.model_dump(mode="json")))
        self._service.queue.nudge(token)
        return bool(given.rowcount)

    def outcome(self, number: int) -> Trial | None:
        """None while the trial has not ended."""
        ended = trials.c.job == self._job, trials.c.number == number, trials.c.status != "running"
        with self._service.database.connect() as connection:
            row = connection.execute(select(trials).where(*ended)).first()
        return None if row is None else Trial.parse(row.record | {"status": row.status})


class Hand:
    def __init__(self, service: Service, row: Row[Any]) -> None:
        self.service, self.token, self.machine = service, row.token, row.machine
        self.dataset, self.job_id = row.dataset, row.job
        self._is_own = hands.c.token == self.token
        self._holds = trials.c.job == self.job_id, trials.c.hand == self.token
        self._unneeded_at = time.monotonic()

    @classmethod
    def join(cls, service: Service, machine: str, shunned: list[str]) -> Self | None:
        """The job with the fewest hands, unless a job waits for a worker of its own."""
        if job_records.ready_ids(service, "models"):
            return None
        with service.database.connect() as connection:
            job = connection.execute(_OPEN_JOBS.where(jobs.c.id.not_in(shunned))).first()
        if job is None:
            return None
        joining = insert(hands).values(
            token=job_records.new_id(),
            dataset=job.dataset,
            job=job.id,
            machine=machine,
            slots=0,
            joined_at=service.database.dialect.now,
            lease_ends_at=service.database.dialect.now + service.settings.lease_seconds,
        )
        with suppress(LeaseLostError), writing_to(service, job.dataset) as session:
            if session.execute(_OPEN_JOBS.where(jobs.c.id == job.id)).first():
                return cls(service, session.execute(joining.returning(hands)).one())
        return None

    @classmethod
    def find(cls, service: Service, token: str) -> Self | None:
        with service.database.connect() as connection:
            row = connection.execute(select(hands).filter_by(token=token)).first()
        return None if row is None else cls(service, row)

    @classmethod
    def expired(cls, service: Service) -> list[Self]:
        return [cls(service, row) for row in late_rows(service, hands)]

    def request(self) -> dict[str, Any]:
        with self.service.database.connect() as connection:
            found = connection.execute(select(jobs.c.request).where(jobs.c.id == self.job_id))
            return dict(found.scalar_one())

    def renew(self) -> None:
        ends_at = self.service.database.dialect.now + self.service.settings.lease_seconds
        with self.service.database.writing() as connection:
            connection.execute(update(hands).where(self._is_own).values(lease_ends_at=ends_at))

    def must_stop(self) -> bool:
        """If its job has ended, or it was given up on, or it has kept a queued job waiting."""
        newest = select(func.max(hands.c.joined_at)).scalar_subquery()
        with self.service.database.connect() as connection:
            row = connection.execute(
                select(hands.c.joined_at == newest).where(self._is_own)
            ).first()
        if row is None:
            return True
        # One hand at a time gives up its trial, since one may be enough.
        if not (row[0] and job_records.ready_ids(self.service, "models")):
            self._unneeded_at = time.monotonic()
        return time.monotonic() - self._unneeded_at > self.service.settings.lease_seconds

    def orders(self) -> tuple[bool, set[int]]:
        """Whether the job still wants hands, and the numbers of the trials that this one has."""
        with self.service.database.connect() as connection:
            rows = _ORDERS(connection, token=self.token).fetchall()
        if not rows:
            raise LeaseLostError
        return bool(rows[0][0]), {number for _, number in rows if number is not None}

    def task(self, number: int) -> Task:
        own = select(trials.c.task).where(*self._holds, trials.c.number == number)
        with self.service.database.connect() as connection:
            if (task := connection.execute(own).scalar()) is None:
                raise LeaseLostError
            return _shifted(Task.parse(task), _clock_lead(self.service, connection))

    def report(self, slots: int, finished: Trial | None = None) -> None:
        """Both at once, so that a hand which is about to leave never looks free."""
        with writing_to(self.service, self.dataset) as session:
            session.execute(update(hands).where(self._is_own).values(slots=slots))
            if finished is not None:
                outcome = {"status": finished.status, "record": finished.model_dump(mode="json")}
                own = update(trials).where(*self._holds, trials.c.number == finished.number)
                session.execute(own.values(hand=None, task=None, **outcome))
        self.service.queue.nudge(self.job_id)

    def release(self, crashed: bool) -> bool:
        """Its trials go back to the job's worker. False if it had left already."""
        with suppress(LeaseLostError), writing_to(self.service, self.dataset) as session:
            if crashed:
                blame_trials(session, *self._holds)
            session.execute(update(trials).where(*self._holds).values(hand=None, task=None))
            return bool(session.execute(delete(hands).where(self._is_own)).rowcount)
        return False
