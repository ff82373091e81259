"""Periodic work. Every worker does all of it, and doing it twice does no harm."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from app.errors import ServiceError
from app.infra.queue import LANES
from app.services import (
    cleanup,
    expiry,
    freshness,
    hands,
    image_vectors,
    import_records,
    jobs,
    pending,
    webhooks,
)
from app.services.experiments.records import purge_deleted_experiments
from app.services.leases import Lease
from app.services.service import Service
from workers.deliveries import send_due_webhooks

logger = logging.getLogger(__name__)

Chore = Callable[[Service], None]


def _recover_jobs(service: Service) -> None:
    for lease in Lease.expired(service):
        logger.warning("The worker of job %s has stopped answering", lease.job.id)
        lease.release(crashed=True)
    for hand in hands.Hand.expired(service):
        logger.warning("A worker that helped with job %s has stopped answering", hand.job_id)
        hand.release(crashed=True)
    hands.invite_if_wanted(service)
    for lane in LANES:
        if service.queue.may_have_lost_messages(lane):
            for job_id in jobs.ready_ids(service, lane):
                service.queue.wake(lane, job_id)
    service.queue.note_worker_here()


def _tidy_this_machine(service: Service) -> None:
    service.artifacts.tidy_this_machine()


def _trim_log(service: Service) -> None:
    service.database.dialect.trim_log()


# Each row has its own thread, so a long purge never delays a job's recovery.
_SCHEDULE: list[tuple[float, list[Chore]]] = [
    (1, [_recover_jobs]),
    (1, [send_due_webhooks]),
    (2, [cleanup.purge_deleted_datasets, cleanup.discard_abandoned_imports]),
    (5, [image_vectors.submit_due_embeddings, freshness.submit_due_jobs]),
    (5, [_trim_log]),
    (60, [purge_deleted_experiments, webhooks.delete_old_deliveries, pending.apply_abandoned]),
    (60, [_tidy_this_machine, expiry.delete_unneeded_files, cleanup.expire_impressions]),
    (600, [import_records.settle_old_imports, expiry.expire_models]),
]


def _repeat(
    service: Service, stopping: threading.Event, seconds: float, chores: list[Chore]
) -> None:
    while not stopping.wait(seconds):
        for chore in chores:
            try:
                chore(service)
            except ServiceError:
                continue  # storage is down, or the dataset has just gone
            except Exception:
                logger.exception("%s failed, and will be tried again", chore.__name__)


def loops(service: Service, stopping: threading.Event) -> list[tuple[Any, tuple[Any, ...]]]:
    return [(_repeat, (service, stopping, seconds, chores)) for seconds, chores in _SCHEDULE]
