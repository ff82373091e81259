"""The event loop's own connection. While the loop waits for it, the whole process answers nobody."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection

from app.infra.dialects.base import Dialect
from app.infra.event_loop import NeedsThreadError

logger = logging.getLogger(__name__)

_LOOK_SECONDS = 0.25
_LONGEST_USE_SECONDS = 1
_REST_SECONDS = 3  # after a failure, so that a locked table cannot keep the loop waiting
_SILENT_SECONDS = 1.5  # a refusal comes at once, and the shortest connect_timeout is 2


class LoopConnection:
    """A thread opens it, and breaks it off if it hangs. No timeout of the server's or of TCP's would:
    a frozen server's kernel still acknowledges everything."""

    is_server_silent = False
    """Whether the latest attempt to connect got no answer at all."""

    def __init__(self, dialect: Dialect, outages: tuple[type[Exception], ...]) -> None:
        self._dialect, self._outages = dialect, outages
        self._connection: Connection | None = None
        self._driver: Any = None
        self._users, self._used_at, self._rested_at = 0, 0.0, 0.0
        self._closed = threading.Event()
        self._keeper = threading.Thread(target=self._keep, daemon=True)

    @contextmanager
    def use(self) -> Iterator[Connection]:
        if (kept := self._connection) is None or time.monotonic() < self._rested_at:
            if self._keeper.ident is None:
                self._keeper.start()
            raise NeedsThreadError
        self._used_at = time.monotonic()
        self._users += 1
        try:
            yield kept
        except self._outages:
            if self._connection is kept:
                self._connection, self._rested_at = None, time.monotonic() + _REST_SECONDS
                kept.invalidate()
                kept.close()
            raise NeedsThreadError from None
        finally:
            self._users -= 1

    def close(self) -> None:
        self._closed.set()
        if self._connection is not None:
            self._connection.close()

    def _keep(self) -> None:
        while not self._closed.is_set():
            if self._connection is None:
                self._open()
            elif self._users and time.monotonic() > self._used_at + _LONGEST_USE_SECONDS:
                self._dialect.break_off(self._driver)
            self._closed.wait(_LOOK_SECONDS)

    def _open(self) -> None:
        engine, started = self._dialect.engine, time.monotonic()
        try:
            # Not from the pool: its connections may hang too, and must never get these limits.
            connection = Connection(engine, engine.pool.recreate().connect())
            connection.detach()
            self._dialect.limit_waiting(connection)
        except Exception:  # threads meet the same error, and report it
            was_silent = self.is_server_silent
            self.is_server_silent = time.monotonic() > started + _SILENT_SECONDS
            if self.is_server_silent and not was_silent:
                logger.warning("The database does not answer. Requests are refused until it does.")
                self._dialect.break_off()
        else:
            self._driver = connection.connection.dbapi_connection
            self._connection, self.is_server_silent = connection, False
