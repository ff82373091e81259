"""What the service needs of a database, beyond SQL that both kinds accept.

Connections are in autocommit mode, so a single read costs one round trip; `Database` begins and ends
transactions itself.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, ClassVar, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.csv
from pydantic_core import to_jsonable_python
from sqlalchemy import ColumnElement, Connection, Engine

from recengine.arrays import Array

EVENT = np.dtype([("items", "i4"), ("values", "f4"), ("kinds", "i1"), ("times", "i8")])

WAIT_SECONDS = 30
"""How long a write waits for its turn."""
ENGINE_OPTIONS: dict[str, Any] = {
    "isolation_level": "AUTOCOMMIT",
    "hide_parameters": True,
    # Python's own would write NaN, which PostgreSQL refuses and SQLite cannot read back.
    "json_serializer": lambda value: json.dumps(to_jsonable_python(value, inf_nan_mode="null")),
}

FROM_USERS = "FROM users WHERE dataset = :dataset AND source <= :published"
FROM_EVENTS = "FROM events WHERE dataset = :dataset AND source <= :published"


class Insertion(Protocol):
    def __call__(self, connection: Connection, name: str, clause: str = "") -> None:
        """Insert the rows into the table of this name, with an optional ON CONFLICT clause."""


class Dialect(ABC):
    engine: Engine
    begin_write: ClassVar[str]
    begin_snapshot: ClassVar[str]
    now: ClassVar[ColumnElement[Any]]
    """Epoch seconds by the one clock that all hosts share."""
    outages: ClassVar[tuple[type[Exception], ...]]
    bulk_writers: ClassVar[int] = 1
    """How many connections an import writes with at once."""
    _skip_syncing: ClassVar[str]
    _resume_syncing: ClassVar[str]

    def write_turn(self) -> AbstractContextManager[Any]:
        """Held around each write transaction."""
        return nullcontext()

    @contextmanager
    def unsynced(self, connection: Connection) -> Iterator[None]:
        """Commits do not wait for the disk. The next one that does makes them durable too."""
        connection.exec_driver_sql(self._skip_syncing)
        try:
            yield
        finally:
            if not connection.invalidated:
                connection.exec_driver_sql(self._resume_syncing)

    @staticmethod
    @abstractmethod
    def run_repeated(connection: Connection, sql: str, values: dict[str, Any]) -> Any:
        """Run SQL with :named values, planning it once for each connection. Gives a cursor."""

    @abstractmethod
    def read_histories(
        self, connection: Connection, ids: list[str], beside: str, **values: int
    ) -> tuple[Any, list[tuple[str, int, Array]]]:
        """The one row of the query `beside`, or None; and in the same trip the id, key and first
        `limit` EVENTs of those users who exist in `dataset` as `published`."""

    @abstractmethod
    def lock_schema(self, connection: Connection) -> None:
        """Keep other processes from migrating until this write transaction ends, however long."""

    @abstractmethod
    def guide_planner(self, connection: Connection) -> None:
        """Tell it that one dataset may hold most rows, or it would scan them all to find a few."""

    @abstractmethod
    def each_below(self, column: ColumnElement[int], count: int) -> ColumnElement[bool]:
        """Every value from zero, worded so that an index's next column is sought under each."""

    @abstractmethod
    def limit_waiting(self, connection: Connection) -> None:
        """Make statements fail early, on a connection that the event loop uses."""

    @abstractmethod
    def break_off(self, driver: Any = None) -> None:
        """From any thread: make that DBAPI connection, or else all, fail even while they wait."""

    @abstractmethod
    def insertion(self, rows: pa.Table, shared: dict[str, int]) -> Insertion:
        """Many rows that all have the `shared` values, encoded before any lock need be held."""

    def insert_table(
        self, connection: Connection, name: str, rows: pa.Table, shared: dict[str, int]
    ) -> None:
        self.insertion(rows, shared)(connection, name)

    @abstractmethod
    def read_table(self, connection: Connection, sql: str, schema: pa.Schema) -> pa.Table:
        """A large result, never held as Python objects all at once."""

    @abstractmethod
    def stream(self, connection: Connection, sql: str, size: int) -> Iterator[list[Any]]:
        """Inside a transaction, a result in lists of `size` rows. The last is shorter, or empty."""

    @abstractmethod
    def last_key(self, connection: Connection, table: str, column: str) -> int:
        """The highest that was ever generated, or 0."""

    @abstractmethod
    def set_last_key(self, connection: Connection, table: str, column: str, key: int) -> None: ...

    @abstractmethod
    def trim_log(self) -> None:
        """Keep the write-ahead log from growing without end. Call it every few seconds."""

    @abstractmethod
    def notice_growth(self, connection: Connection, is_loaded: bool) -> None:
        """Call it outside any transaction, after each chunk of a bulk load and at its end."""
