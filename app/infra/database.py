"""Connections and transactions."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import filelock
import sqlalchemy.exc
from sqlalchemy import URL, Connection, make_url

from app.errors import UnavailableError
from app.infra.dialects import DIALECTS
from app.infra.event_loop import is_on_loop, leave_loop
from app.infra.loop_connection import LoopConnection
from app.infra.settings import Settings
from recengine.errors import InvalidInputError

logger = logging.getLogger(__name__)

_UNAVAILABLE = "The database is not available. Try again shortly."


class Query:
    """SQL that both databases accept, run straight on the driver, for statements that every request
    repeats. SQLAlchemy's own execution would cost several times what SQLite does."""

    def __init__(self, sql: str) -> None:
        self._sql = sql

    def __call__(self, connection: Connection, **values: Any) -> Any:
        return DIALECTS[connection.dialect.name].run_repeated(connection, self._sql, values)

    def first(self, connection: Connection, **values: Any) -> Any:
        # Fetching everything ends the statement, which in SQLite would hold its snapshot open.
        rows = self(connection, **values).fetchall()
        return rows[0] if rows else None


class Database:
    def __init__(self, settings: Settings) -> None:
        url = _url_of(settings)
        self.dialect = DIALECTS[url.get_backend_name()](url)
        self._outages = (
            *self.dialect.outages,
            sqlalchemy.exc.OperationalError,
            sqlalchemy.exc.InterfaceError,
            sqlalchemy.exc.InternalError,
            sqlalchemy.exc.TimeoutError,
            filelock.Timeout,
        )
        self._loop_connection = LoopConnection(self.dialect, self._outages)

    def connect(self) -> AbstractContextManager[Connection]:
        """Each statement sees everything that was committed before it."""
        return self._loop_connection.use() if is_on_loop() else self._connected()

    def is_outage(self, error: Exception) -> bool:
        """Such an error must be left to reach `connect`."""
        return isinstance(error, self._outages)

    def snapshot_on(self, connection: Connection) -> AbstractContextManager[None]:
        """All statements see the same moment."""
        leave_loop()
        return _transaction(connection, self.dialect.begin_snapshot)

    @contextmanager
    def writing_on(self, connection: Connection) -> Iterator[None]:
        leave_loop()
        with self.dialect.write_turn(), _transaction(connection, self.dialect.begin_write):
            yield

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._connected() as connection, self.writing_on(connection):
            yield connection

    def close(self) -> None:
        self._loop_connection.close()
        self.dialect.engine.dispose()

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        leave_loop()
        if self._loop_connection.is_server_silent:
            raise UnavailableError(_UNAVAILABLE)
        try:
            with self.dialect.engine.connect() as connection:
                try:
                    yield connection
                except self._outages:
                    connection.invalidate()
                    raise
        except self._outages as error:
            logger.warning("The database failed: %s", str(getattr(error, "orig", error)).strip())
            raise UnavailableError(_UNAVAILABLE) from error


@contextmanager
def _transaction(connection: Connection, begin: str) -> Iterator[None]:
    connection.exec_driver_sql(begin)
    try:
        yield
        connection.exec_driver_sql("COMMIT")
    except BaseException:
        try:
            connection.exec_driver_sql("ROLLBACK")
        except sqlalchemy.exc.SQLAlchemyError:
            connection.invalidate()
        raise


def _url_of(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.folder() / "recengine.db"))
    try:
        url = make_url(settings.database_url.get_secret_value())
    except (sqlalchemy.exc.ArgumentError, ValueError):
        url = URL.create("unreadable")
    is_in_memory = url.get_backend_name() == "sqlite" and url.database in (None, "", ":memory:")
    # The rest of a password would be taken for the host, and appear in the log.
    if url.get_backend_name() not in DIALECTS or is_in_memory or "@" in (url.host or ""):
        raise InvalidInputError(
            "RECENGINE_DATABASE_URL must be postgresql://user:password@host/name "
            "or sqlite:////path/to/file. In a password, write @ as %40 and % as %25."
        )
    return url
