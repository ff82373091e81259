"""A worker: one job at a time in each lane, and a janitor."""

import gc
import logging
import os
import signal
import sys
import threading

if __name__ == "__main__":
    gc.disable()  # looking for garbage would take a fifth of the imports' time

from app.infra.logs import configure_logging
from app.infra.queue import LANES, RedisQueue
from app.infra.schema import migrate
from app.infra.settings import Settings
from app.services.service import Service
from recengine import RecengineError
from workers import janitor
from workers.jobs import Supervisor
from workers.lanes import poll_table, work_on_rq

logger = logging.getLogger("workers")


def main() -> None:
    gc.freeze()
    gc.enable()
    configure_logging()
    stopping = threading.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: stopping.set())
    service = Service(Settings.from_environment())
    migrate(service.database)

    def stop_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        stopping.set()

    supervisors = [Supervisor(service, lane, stopping) for lane in LANES]
    is_embedded = not isinstance(service.queue, RedisQueue)
    work = poll_table if is_embedded else work_on_rq
    for supervisor in supervisors:
        threading.Thread(target=work, args=(supervisor,), daemon=True).start()
    janitor.start(service, stopping)
    if is_embedded:
        threading.Thread(target=stop_with_parent, daemon=True).start()
    else:
        logger.info("The worker has started, and waits for jobs")
    stopping.wait()
    for supervisor in supervisors:
        supervisor.close()
    if not is_embedded:
        logger.info("The worker has stopped")


if __name__ == "__main__":
    try:
        main()
    except RecengineError as error:
        sys.exit(f"Error: {error}")
