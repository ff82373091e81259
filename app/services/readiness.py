"""Whether what the service depends on answers, found out within a fixed time."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

from sqlalchemy import select

from app.errors import UnavailableError
from app.infra.tables import datasets
from app.services.service import Service

# Serving goes on without the others, so they must not make a probe wait for long.
_DATABASE_SECONDS, _OTHER_SECONDS = 2, 0.5


class Readiness:
    """A check that hangs is not started again, however many probes come meanwhile."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._checks: dict[str, Callable[[], bool]] = {
            "database": self._database_answers,
            "artifacts": service.artifacts.is_reachable,
            "queue": service.queue.is_reachable,
            "workers": service.queue.has_workers,
        }
        self._threads = ThreadPoolExecutor(len(self._checks))
        self._latest: dict[str, Future[bool]] = {}
        self._lock = threading.Lock()

    def check(self) -> dict[str, bool]:
        with self._lock:
            for name, check in self._checks.items():
                if name not in self._latest or self._latest[name].done():
                    self._latest[name] = self._threads.submit(check)
            asked = dict(self._latest)
        wait(asked.values(), _OTHER_SECONDS)
        wait([asked["database"]], _DATABASE_SECONDS - _OTHER_SECONDS)
        return {name: answer.done() and answer.result() for name, answer in asked.items()}

    def _database_answers(self) -> bool:
        try:
            with self._service.database.connect() as connection:
                connection.execute(select(datasets.c.key).limit(1)).all()
        except UnavailableError:
            return False
        return True
