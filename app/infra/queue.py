"""Waking workers. The jobs table holds the truth, so a lost or repeated message does no harm."""

import logging
import socket
import time
from contextlib import suppress
from typing import Literal, TypeAlias

import redis
import rq
from redis.backoff import NoBackoff
from redis.retry import Retry
from rq.serializers import JSONSerializer

from app.infra.settings import Settings
from recengine.errors import InvalidInputError

logger = logging.getLogger(__name__)

# Each worker runs one job from each lane at a time, so an import never waits for a long search.
Lane: TypeAlias = Literal["imports", "models"]
LANES: tuple[Lane, ...] = ("imports", "models")

RUN_JOB = "workers.jobs.run_job"
LEND_HAND = "workers.jobs.lend_hand"
_ANY_WORKER = "recengine:any-worker"
_WORKER_SECONDS = 30
_NUDGE_SECONDS = _FAILURE_SECONDS = 60
_POLL_SECONDS = 0.05


def _worker_key() -> str:
    return f"recengine:worker:{socket.gethostname()}"


def _nudge_key(name: str) -> str:
    return f"recengine:nudge:{name}"


class JobQueue:
    """The embedded runner watches the jobs table itself, and needs no messages."""

    def wake(self, lane: Lane, *job_ids: str) -> None:
        """Send a message for each of these jobs that has none waiting."""

    def invite_hand(self) -> None:
        pass

    def nudge(self, name: str) -> None:
        """Tell whoever waits under this name to look at the tables again."""

    def wait_for_nudge(self, name: str, seconds: float) -> None:
        """It may also end sooner."""
        time.sleep(min(seconds, _POLL_SECONDS))

    def note_worker_here(self) -> None:
        pass

    def has_workers(self) -> bool:
        """`serve` starts the embedded one again whenever it stops."""
        return True

    def is_reachable(self) -> bool:
        return True


class RedisQueue(JobQueue):
    def __init__(self, settings: Settings) -> None:
        url = settings.redis_url.get_secret_value() if settings.redis_url else ""
        self._is_failing = False
        try:
            self.redis = redis.Redis.from_url(
                url,
                socket_connect_timeout=2,
                socket_timeout=5,
                retry=Retry(NoBackoff(), 1),
                # After a failover, only a new connection reaches the server that takes writes.
                retry_on_error=[redis.ReadOnlyError],
            )
            self.redis.connection_pool.make_connection()  # only this checks the URL's query
        except (ValueError, TypeError):
            raise InvalidInputError(
                "RECENGINE_REDIS_URL must look like redis://host:6379/0."
            ) from None

    def of_lane(self, lane: Lane) -> list[rq.Queue]:
        """The most urgent first: a worker lends a hand only when no job waits."""
        return [self._named(lane), *([self._named("hands")] if lane == "models" else [])]

    def _named(self, name: str) -> rq.Queue:
        return rq.Queue(f"recengine-{name}", self.redis, serializer=JSONSerializer)

    def invite_hand(self) -> None:
        """One invitation is enough, since whoever takes it sends the next."""
        with suppress(redis.RedisError):
            if (invitations := self._named("hands")).is_empty():
                invitations.enqueue(LEND_HAND, failure_ttl=_FAILURE_SECONDS)

    def nudge(self, name: str) -> None:
        key = _nudge_key(name)
        with suppress(redis.RedisError):
            steps = self.redis.pipeline()
            steps.rpush(key, 1)
            steps.ltrim(key, 0, 0)
            steps.expire(key, _NUDGE_SECONDS)
            steps.execute()

    def wait_for_nudge(self, name: str, seconds: float) -> None:
        try:
            self.redis.blpop([_nudge_key(name)], seconds)
        except redis.RedisError:
            super().wait_for_nudge(name, seconds)

    def wake(self, lane: Lane, *job_ids: str) -> None:
        if not job_ids:
            return
        try:
            queue = self._named(lane)
            waiting = set(queue.job_ids)
            for job_id in (each for each in job_ids if each not in waiting):
                queue.enqueue(RUN_JOB, job_id, job_id=job_id, failure_ttl=_FAILURE_SECONDS)
        except redis.RedisError as error:
            if not self._is_failing:
                logger.warning("Jobs will start once Redis takes messages again: %s", error)
            self._is_failing = True
        else:
            self._is_failing = False

    def note_worker_here(self) -> None:
        """RQ's own heartbeat stops for as long as a job runs, so its list of workers will not do."""
        with suppress(redis.RedisError):
            for key in (_worker_key(), _ANY_WORKER):
                self.redis.set(key, 1, ex=_WORKER_SECONDS)

    def has_worker_here(self) -> bool:
        return self._has(_worker_key())

    def has_workers(self) -> bool:
        return self._has(_ANY_WORKER)

    def _has(self, key: str) -> bool:
        try:
            return bool(self.redis.exists(key))
        except redis.RedisError:
            return False

    def is_reachable(self) -> bool:
        try:
            return bool(self.redis.ping())
        except redis.RedisError:
            return False


def open_queue(settings: Settings) -> JobQueue:
    return RedisQueue(settings) if settings.redis_url else JobQueue()
