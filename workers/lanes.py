"""The two ways that a lane learns of jobs: from RQ, or by watching the jobs table."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime

import redis
from rq import Queue, SimpleWorker
from rq.job import Job
from rq.serializers import JSONSerializer
from rq.timeouts import TimerDeathPenalty
from rq.worker_registration import clean_worker_registry

from app.errors import UnavailableError
from app.infra.queue import LEND_HAND, RUN_JOB, RedisQueue
from app.services import jobs
from workers.jobs import Supervisor, lend_hand, run_job

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
_RETRY_SECONDS = 1
_TASKS: dict[str, Callable[..., None]] = {RUN_JOB: run_job, LEND_HAND: lend_hand}


def poll_table(supervisor: Supervisor) -> None:
    while not supervisor.stopping.wait(_POLL_SECONDS):
        try:
            for job_id in jobs.ready_ids(supervisor.service, supervisor.lane):
                supervisor.run(job_id)
        except Exception as error:
            if not isinstance(error, UnavailableError):
                logger.exception("The %s lane failed, and goes on", supervisor.lane)
            supervisor.stopping.wait(_RETRY_SECONDS)


class _LaneWorker(SimpleWorker):
    """Runs on a thread, and never forks: `run_job` has its own child process and its own lease."""

    death_penalty_class = TimerDeathPenalty
    max_connection_wait_time = 5.0

    def execute_job(self, job: Job, queue: Queue) -> None:
        """The message is dropped first: RQ would call a job of over seven minutes abandoned."""
        self.connection.delete(job.key)
        queue.intermediate_queue.remove(job.id)
        if task := _TASKS.get(job.func_name or ""):
            task(*job.args)
        else:
            logger.warning("Redis held a message for %r, which is dropped", job.func_name)

    def run_maintenance_tasks(self) -> None:
        """RQ's own would also call whatever function an abandoned message names."""
        for queue in self.queues:
            clean_worker_registry(queue)
            self.connection.delete(queue.intermediate_queue_key)
        self.last_cleaned_at = datetime.now(UTC)  # type: ignore[assignment]

    def _install_signal_handlers(self) -> None:
        """Signals belong to the main thread."""

    def subscribe(self) -> None:
        """RQ's commands would kill this whole process. Jobs are cancelled through the API."""


def _is_news(record: logging.LogRecord) -> bool:
    """RQ calls a lost Redis an unhandled exception, and says that the worker is quitting."""
    return not (record.exc_info and isinstance(record.exc_info[1], redis.RedisError))


def work_on_rq(supervisor: Supervisor) -> None:
    """RQ's loop ends when Redis fails, so it is started again."""
    logging.getLogger("rq.worker").addFilter(_is_news)
    supervisor.adopt_thread()
    reported = None
    while not supervisor.stopping.is_set():
        # A worker lengthens its connection's timeout, so it gets one of its own.
        queue = RedisQueue(supervisor.service.settings)
        try:
            worker = _LaneWorker(
                queue.of_lane(supervisor.lane),
                connection=queue.redis,
                serializer=JSONSerializer,
                worker_ttl=30,
            )
            worker.work(logging_level="WARNING")
            reported = None
        except redis.RedisError as error:
            if type(error) is not reported:
                logger.warning("The %s lane waits for Redis: %s", supervisor.lane, error)
            reported = type(error)
        queue.redis.close()
        supervisor.stopping.wait(_RETRY_SECONDS)
