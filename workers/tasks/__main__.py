"""The child process: it is sent a lease's token, does that job's task, and says when it is free."""

import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

if __name__ == "__main__":
    gc.disable()  # looking for garbage would take a fifth of the imports' time

from app.errors import ArtifactError, UnavailableError
from app.infra import heap
from app.infra.logs import about_job, configure_logging
from app.infra.settings import Settings
from app.services import jobs, undoing
from app.services.hands import Hand
from app.services.leases import Lease, LeaseLostError
from app.services.service import Service
from recengine import RecengineError
from workers.tasks import embedding, exporting, importing, training

logger = logging.getLogger("workers.tasks")

_TASKS: dict[str, Callable[[Lease], None]] = {
    "import": importing.import_rows,
    "undo": undoing.undo,
    "export": exporting.export_lists,
    "tuning": training.tune,
    "training": training.train,
    "embedding": embedding.embed_changed_items,
}
_BEHIND_SERVING = 5
_SECONDS_FOR_THE_STORE = 900


def perform(lease: Lease) -> None:
    try:
        _TASKS[lease.job.kind](lease)
    except LeaseLostError:
        pass
    except RecengineError as error:
        if isinstance(error, UnavailableError) and not isinstance(error, ArtifactError):
            raise
        lease.fail(str(error))
    except MemoryError:
        lease.fail("The job ran out of memory.")
    except Exception as error:
        logger.exception("Job %s failed", lease.job.id)
        lease.fail(f"Internal error ({type(error).__name__}). The worker's log has the details.")


def _lend(hand: Hand) -> None:
    """A hand's failure is never its job's: the worker gives its trials back."""
    try:
        training.run_trials(hand)
    except (LeaseLostError, UnavailableError) as error:
        if isinstance(error, ArtifactError) and not hand.must_stop():
            logger.warning("Cannot help with job %s: %s", hand.job_id, error)
            return
    except Exception:
        logger.exception("Helping with job %s failed", hand.job_id)
        return
    hand.release(crashed=False)


def _die_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.killpg(0, signal.SIGTERM)


def main(lane: str, pipe: Connection) -> None:
    configure_logging()
    threading.Thread(target=_die_with_parent, daemon=True).start()
    if lane == "models":  # imports hold locks that requests wait for, so they keep their priority
        os.nice(_BEHIND_SERVING)
    service = Service(Settings.from_environment())
    service.artifacts.patience = _SECONDS_FOR_THE_STORE
    gc.freeze()  # or each collection would walk all imported modules
    gc.enable()
    with suppress(EOFError, BrokenPipeError):
        while token := pipe.recv_bytes().decode():
            # Without the database the job stays unfinished, and the worker queues it again.
            with suppress(UnavailableError):
                if lease := Lease.find(service, token):
                    with about_job(lease.job.id, lease.job.request_id):
                        perform(lease)
                elif hand := Hand.find(service, token):
                    with about_job(hand.job_id, jobs.request_id_of(service, hand.job_id)):
                        _lend(hand)
            pipe.send_bytes(b"free")
            heap.release_unused()


if __name__ == "__main__":
    main(sys.argv[1], Connection(int(sys.argv[2])))
