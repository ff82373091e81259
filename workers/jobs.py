"""`run_job`: claim a job, keep its lease while a child process does the work, and tidy up."""

import logging
import os
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

from app.errors import UnavailableError
from app.infra.artifacts import job_folder
from app.infra.queue import LANES, Lane
from app.services import jobs
from app.services.leases import Lease
from app.services.service import Service
from workers.task_process import TaskProcess

logger = logging.getLogger(__name__)

_WATCH_SECONDS = 0.25
_RENEWALS_A_LEASE = 10

_thread = threading.local()


def run_job(job_id: str) -> None:
    """Does nothing unless the job is ready and unclaimed, so it can be called any number of times."""
    _thread.runner.run(job_id)


def _machine() -> str:
    """Equal for workers that compete for the same cores, even from different containers."""
    boot_id = Path("/proc/sys/kernel/random/boot_id")
    if not boot_id.exists():
        return socket.gethostname()
    return f"{boot_id.read_text().strip()} {sorted(os.sched_getaffinity(0))}"


class Runner:
    def __init__(self, service: Service, lane: Lane, stopping: threading.Event) -> None:
        self.service, self.lane, self.stopping = service, lane, stopping
        self._process = TaskProcess(lane)
        self._busy = threading.Lock()

    def adopt_thread(self) -> None:
        _thread.runner = self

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
            logger.info("Job %s (%s) started", job_id, lease.job.kind)
            try:
                self._watch(lease)
            finally:
                self._process.rest(start_again=not self.stopping.is_set())
            if lease.current_status() == "running":
                lease.release(crashed=not self.stopping.is_set())
            self._tidy_up(lease)

    def _watch(self, lease: Lease) -> None:
        self._process.start_task(lease.job.lease)
        renewed_at = time.monotonic()
        while not (self._process.has_finished(_WATCH_SECONDS) or self.stopping.is_set()):
            with suppress(UnavailableError):
                if lease.current_status() in ("cancelled", "lost"):
                    return
                since = time.monotonic() - renewed_at
                if since > self.service.settings.lease_seconds / _RENEWALS_A_LEASE:
                    lease.renew()
                    renewed_at = time.monotonic()

    def _tidy_up(self, lease: Lease) -> None:
        job, status = lease.job, lease.current_status()
        logger.info("Job %s %s", job.id, "was interrupted" if status == "lost" else status)
        if status != "lost":
            self.service.artifacts.delete_folder(job_folder(job.dataset, job.id))
        for lane in LANES:
            for ready in jobs.ready_ids(self.service, lane, job.dataset):
                self.service.queue.wake(lane, ready)
