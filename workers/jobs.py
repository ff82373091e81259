"""Claim a job or a place as its hand, keep the lease while a child process works, and tidy up."""

import logging
import os
import socket
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from app.errors import UnavailableError
from app.infra.artifacts import job_folder
from app.infra.logs import about_job
from app.infra.queue import Lane
from app.services import hands, jobs
from app.services.hands import Hand
from app.services.leases import Lease
from app.services.service import Service
from workers import memory
from workers.task_process import TaskProcess

logger = logging.getLogger(__name__)

_WATCH_SECONDS = 0.25
_WEIGHING_SECONDS = 1  # finding a process's children means reading all of /proc
_RETRY_SECONDS = 1
_RENEWALS_A_LEASE = 10
_MOST_CRASHES_AS_HAND = 3

_thread = threading.local()


def run_job(job_id: str) -> None:
    """Does nothing unless the job is ready and unclaimed, so it can be called any number of times."""
    with suppress(UnavailableError):  # the janitor sends the message again
        _thread.supervisor.run(job_id)


def lend_hand() -> None:
    """Does nothing unless a running job wants another worker for its trials."""
    with suppress(UnavailableError):
        _thread.supervisor.lend_hand()


def _machine() -> str:
    """Equal for workers that compete for the same cores, even from different containers."""
    boot_id = Path("/proc/sys/kernel/random/boot_id")
    if not boot_id.exists():
        return socket.gethostname()
    return f"{boot_id.read_text().strip()} {sorted(os.sched_getaffinity(0))}"


class Supervisor:
    def __init__(self, service: Service, lane: Lane, stopping: threading.Event) -> None:
        self.service, self.lane, self.stopping = service, lane, stopping
        self._process = TaskProcess(lane, memory.limit_of(service.settings))
        self._busy = threading.Lock()
        self._crashes_as_hand: Counter[str] = Counter()  # by job

    def adopt_thread(self) -> None:
        _thread.supervisor = self

    def close(self) -> None:
        """Call it once `stopping` is set. A running job goes back to the queue first."""
        with self._busy:
            self._process.kill()

    def run(self, job_id: str) -> None:
        with self._busy:
            if self.stopping.is_set():
                return
            if (lease := Lease.claim(self.service, job_id, _machine())) is None:
                return
            with about_job(job_id, lease.job.request_id):
                logger.info("Job %s (%s) started", job_id, lease.job.kind)
                self._supervise(lease)
                self._settle(lease)

    def _settle(self, lease: Lease) -> None:
        """Waits for the database, or the job would lie idle until its lease had run out."""
        while True:
            with suppress(UnavailableError):
                if lease.current_status() == "running":
                    lease.release(crashed=not self.stopping.is_set())
                self._tidy_up(lease)
                return
            if self.stopping.wait(_RETRY_SECONDS):
                return

    def lend_hand(self) -> None:
        with self._busy:
            if self.stopping.is_set():
                return
            crashes = self._crashes_as_hand
            shunned = [job for job, count in crashes.items() if count >= _MOST_CRASHES_AS_HAND]
            if (hand := Hand.join(self.service, _machine(), shunned)) is None:
                return
            with about_job(hand.job_id, jobs.request_id_of(self.service, hand.job_id)):
                logger.info("Lending a hand with job %s", hand.job_id)
                hands.invite_if_wanted(self.service)
                # A hand whose work went well has left by itself.
                has_ended = self._supervise(hand)
            if hand.release(crashed=has_ended) and has_ended:
                crashes[hand.job_id] += 1

    def _supervise(self, work: Lease | Hand) -> bool:
        """Whether the child came to an end, good or bad, without being stopped."""
        self._process.start_task(work.token)
        renewed_at, weighed_at = time.monotonic(), 0.0
        try:
            while not self._process.has_finished(_WATCH_SECONDS):
                if self.stopping.is_set():
                    return False
                if time.monotonic() > weighed_at + _WEIGHING_SECONDS:
                    weighed_at = time.monotonic()
                    if self._process.is_too_large():
                        self._stop_for_memory(work)
                        return True
                with suppress(UnavailableError):
                    if work.must_stop():
                        # A child that notices by itself need not be replaced.
                        self._process.has_finished(_WATCH_SECONDS)
                        return False
                    now = time.monotonic()  # a renewal that had to wait counts from when it began
                    if now > renewed_at + self.service.settings.lease_seconds / _RENEWALS_A_LEASE:
                        work.renew()
                        renewed_at = now
            return not self.stopping.is_set()
        finally:
            self._process.rest(start_again=not self.stopping.is_set())

    def _stop_for_memory(self, work: Lease | Hand) -> None:
        """A search goes on as after a crash, without the trials that do it again."""
        self._process.kill()
        error = (
            f"The job took more than its limit of {self._process.most_bytes / 1e9:.2f} GB of memory. "
            "Give it less data or a smaller model, or raise RECENGINE_MAX_JOB_BYTES."
        )
        logger.warning(error)
        if isinstance(work, Lease) and not work.earlier_trials():
            work.fail(error)

    def _tidy_up(self, lease: Lease) -> None:
        job, status = lease.job, lease.current_status()
        logger.info("Job %s %s", job.id, "was interrupted" if status == "lost" else status)
        if status != "lost":
            self.service.artifacts.discard_folder(job_folder(job.dataset, job.id))
        jobs.wake_ready(self.service)
