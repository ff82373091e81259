"""Periodic work. Every worker does all of it, and doing it twice does no harm."""

import logging
import threading
import time
from collections.abc import Callable

from app.errors import ServiceError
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
from app.services.hands import Hand
from app.services.leases import Lease
from app.services.service import Service
from workers.deliveries import send_due_webhooks

logger = logging.getLogger(__name__)

Chore = Callable[[Service], None]

_GRACE_SECONDS = 2


def recover_jobs(service: Service) -> None:
    """A worker may only have been waiting for the database, so it gets a moment to renew its lease."""
    if not (late := _expired(service)):
        return
    time.sleep(_GRACE_SECONDS)
    for token, work in _expired(service).items():
        if token in late:
            logger.warning("A worker of job %s has stopped answering", work.job_id)
            work.release(crashed=True)


def _expired(service: Service) -> dict[str, Lease | Hand]:
    found: list[Lease | Hand] = [*Lease.expired(service), *Hand.expired(service)]
    return {work.token: work for work in found}


def _note_worker_here(service: Service) -> None:
    service.queue.note_worker_here()


def _tidy_this_machine(service: Service) -> None:
    service.artifacts.tidy_this_machine()


def _trim_log(service: Service) -> None:
    service.database.dialect.trim_log()


# Each row has its own thread, so a long purge never delays a job's recovery.
_SCHEDULE: list[tuple[float, list[Chore]]] = [
    (1, [recover_jobs]),
    (1, [jobs.wake_ready, hands.invite_if_wanted, _note_worker_here]),
    (1, [send_due_webhooks]),
    (2, [cleanup.purge_deleted_datasets, cleanup.discard_abandoned_imports]),
    (5, [image_vectors.submit_due_embeddings, freshness.submit_due_jobs]),
    (5, [_trim_log]),
    (60, [purge_deleted_experiments, webhooks.delete_old_deliveries, pending.apply_abandoned]),
    (60, [_tidy_this_machine, expiry.delete_unneeded_files, cleanup.expire_impressions]),
    (600, [import_records.settle_old_imports, expiry.expire_models, expiry.expire_jobs]),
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


def start(service: Service, stopping: threading.Event) -> None:
    for row in _SCHEDULE:
        threading.Thread(target=_repeat, args=(service, stopping, *row), daemon=True).start()
