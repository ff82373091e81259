"""Every difference between SQLite and PostgreSQL.

Connections are in autocommit mode, so a single read costs one round trip; `Database` begins and ends
transactions itself.
"""

import io
import re
import sqlite3
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
import psycopg2
import pyarrow as pa
import pyarrow.csv
from filelock import FileLock
from sqlalchemy import URL, ColumnElement, Connection, Double, Engine, create_engine, event, func

from recengine.arrays import Array

EVENT = np.dtype([("items", "i4"), ("values", "f4"), ("kinds", "i1"), ("times", "i8")])

_NAMED = re.compile(r":(\w+)")
_WAIT_SECONDS = 30
_INSERTED_ROWS = 100
_FETCHED_ROWS = 20_000
_ENGINE_OPTIONS: dict[str, Any] = {"isolation_level": "AUTOCOMMIT", "hide_parameters": True}

_LARGE_TABLES = (
    *("events", "impressions", "items", "participants"),
    *("property_changes", "repeats", "responses", "users"),
)
# An index's rows, then how many share each longer prefix of its columns.
_SQLITE_STATISTICS = [
    ("events", "events", "10000000 10000000 10 2 1 1"),
    ("events", "events_by_item", "10000000 10000000 20000 2 1"),
    ("events", "events_pending", "100 100"),
    ("repeats", "repeats", "10000000 10000000 10 2 1 1 1"),
    ("property_changes", "property_changes", "1000000 1000000 2 1 1"),
    ("participants", "participants", "1000000 1000000 2 1 1"),
    ("responses", "responses", "1000000 1000000 4 2 1 1"),
    ("impressions", "impressions", "1000000 1000000 1"),
    ("impressions", "impressions_by_user", "1000000 1000000 10 1"),
    *(
        (table, index, rows)
        for table in ("items", "users")
        for index, rows in (
            (f"sqlite_autoindex_{table}_1", "1000000 1000000 1"),
            (f"{table}_by_id", "1000000 1000000 1"),
            (f"{table}_by_revision", "1000000 1000000 10"),
            (f"{table}_pending", "100 100"),
        )
    ),
]

_USERS = "FROM users WHERE dataset = :dataset AND source <= :published"
_EVENTS = "FROM events WHERE dataset = :dataset AND source <= :published"
# The first row carries the user's key, and a time that sorts before any event's.
_HISTORY = (
    f"SELECT key, 0, 0, -2 {_USERS} AND id = :id UNION ALL SELECT item_key, value, kind, time "
    f"{_EVENTS} AND user_key = (SELECT key {_USERS} AND id = :id) "
    "ORDER BY 4, 1, 3 LIMIT :limit + 1"
)
# One string of bytes for each user. OFFSET keeps the planner from merging it into a join.
_PACKED_HISTORIES = (
    "SELECT id, key, (SELECT string_agg("
    "int4send(item_key) || float8send(value) || int2send(kind) || int8send(time), '') "
    f"FROM (SELECT item_key, value, kind, time {_EVENTS} AND user_key = users.key "
    f"ORDER BY time, item_key, kind LIMIT :limit) AS own) {_USERS} "
    "AND id = ANY(:ids) OFFSET 0"
)
_PACKED_EVENT = np.dtype([("items", ">i4"), ("values", ">f8"), ("kinds", ">i2"), ("times", ">i8")])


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
        """Keep other processes from migrating until this write transaction ends."""

    @abstractmethod
    def guide_planner(self, connection: Connection) -> None:
        """Tell it that one dataset may hold most rows, or it would scan them all to find a few."""

    @abstractmethod
    def limit_waiting(self, connection: Connection) -> None:
        """Make statements fail early, on a connection that the event loop uses."""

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
    def notice_growth(self, connection: Connection, is_loaded: bool) -> None:
        """Call it outside any transaction, after each chunk of a bulk load and at its end."""


class Sqlite(Dialect):
    begin_write = "BEGIN IMMEDIATE"
    begin_snapshot = "BEGIN"
    now = (func.julianday("now", type_=Double) - 2440587.5) * 86400
    outages = (sqlite3.OperationalError,)
    _skip_syncing, _resume_syncing = "PRAGMA synchronous = NORMAL", "PRAGMA synchronous = FULL"

    def __init__(self, url: URL) -> None:
        path = Path(url.database or "")
        path.touch(mode=0o600)
        # SQLite's own waiting backs off to 100 ms a try, so a busy import would starve other writers.
        self._turn = FileLock(f"{path}.lock", timeout=_WAIT_SECONDS, poll_interval=0.002)
        self.engine = create_engine(
            url,
            max_overflow=-1,
            connect_args={"timeout": _WAIT_SECONDS, "check_same_thread": False},
            **_ENGINE_OPTIONS,
        )
        event.listen(self.engine, "connect", self._configure)

    def _configure(self, connection: sqlite3.Connection, _record: Any) -> None:
        if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
            with self._turn:  # switching modes does not wait for other connections
                connection.execute("PRAGMA journal_mode = WAL")
        for pragma in (
            "synchronous = FULL",
            "cache_size = -32768",
            "mmap_size = 2147418112",  # every commit empties the other connections' caches
            "journal_size_limit = 67108864",
        ):
            connection.execute(f"PRAGMA {pragma}")

    def write_turn(self) -> AbstractContextManager[Any]:
        return self._turn

    @staticmethod
    def run_repeated(connection: Connection, sql: str, values: dict[str, Any]) -> Any:
        driver: Any = connection.connection.dbapi_connection
        return driver.execute(sql, values)

    def read_histories(
        self, connection: Connection, ids: list[str], beside: str, **values: int
    ) -> tuple[Any, list[tuple[str, int, Array]]]:
        cursor: Any = connection.connection.cursor()
        run = cursor.execute
        run("SAVEPOINT histories")  # or each statement would take and release the file's lock
        try:
            return next(iter(run(beside, values).fetchall()), None), [
                (id_, rows[0][0], np.fromiter(rows, EVENT, len(rows))[1:])
                for id_ in ids
                if (rows := run(_HISTORY, values | {"id": id_}).fetchall())
            ]
        finally:
            run("RELEASE histories")

    def lock_schema(self, connection: Connection) -> None:
        """A write transaction already excludes every other."""

    def guide_planner(self, connection: Connection) -> None:
        """Fixed statistics, as SQLite's manual suggests under "Fixed Results of ANALYZE"."""
        connection.exec_driver_sql("ANALYZE sqlite_master")
        connection.exec_driver_sql("DELETE FROM sqlite_stat1")
        connection.exec_driver_sql("INSERT INTO sqlite_stat1 VALUES (?, ?, ?)", _SQLITE_STATISTICS)
        connection.exec_driver_sql("ANALYZE sqlite_master")

    def limit_waiting(self, connection: Connection) -> None:
        connection.exec_driver_sql("PRAGMA busy_timeout = 100")

    def insertion(self, rows: pa.Table, shared: dict[str, int]) -> Insertion:
        names = ", ".join([*rows.column_names, *shared])
        places = ", ".join([*"?" * rows.num_columns, *map(str, shared.values())])
        values: list[Any] = [None] * (len(rows) * rows.num_columns)
        for number, column in enumerate(rows.columns):
            values[number :: rows.num_columns] = _to_list(column)

        def insert(connection: Connection, name: str, clause: str = "") -> None:
            # Many rows a statement: each statement costs a handover of the GIL. OR FAIL spares it
            # a journal of its own, and the transaction is rolled back whole anyway.
            cursor, step = connection.connection.cursor(), _INSERTED_ROWS * rows.num_columns
            for start in range(0, len(values), step):
                some = values[start : start + step]
                sql = _sqlite_insert(name, names, places, len(some) // rows.num_columns, clause)
                cursor.execute(sql, some)

        return insert

    def read_table(self, connection: Connection, sql: str, schema: pa.Schema) -> pa.Table:
        cursor = connection.connection.cursor()
        cursor.execute(sql)
        batches = []
        while rows := cursor.fetchmany(_FETCHED_ROWS):
            batches.append(pa.RecordBatch.from_struct_array(pa.array(rows, pa.struct(schema))))
        return pa.Table.from_batches(batches, schema)

    def stream(self, connection: Connection, sql: str, size: int) -> Iterator[list[Any]]:
        cursor = connection.connection.cursor()
        cursor.execute(sql)
        while len(rows := list(cursor.fetchmany(size))) == size:
            yield rows
        yield rows

    def last_key(self, connection: Connection, table: str, column: str) -> int:
        last = f"SELECT seq FROM sqlite_sequence WHERE name = '{table}'"
        highest = f"SELECT max({column}) FROM {table}"
        return int(
            connection.exec_driver_sql(f"SELECT coalesce(({last}), ({highest}), 0)").one()[0]
        )

    def set_last_key(self, connection: Connection, table: str, column: str, key: int) -> None:
        connection.exec_driver_sql("DELETE FROM sqlite_sequence WHERE name = ?", (table,))
        connection.exec_driver_sql("INSERT INTO sqlite_sequence VALUES (?, ?)", (table, key))

    def notice_growth(self, connection: Connection, is_loaded: bool) -> None:
        """Its statistics are fixed."""


@lru_cache(maxsize=128)
def _sqlite_insert(name: str, names: str, places: str, count: int, clause: str) -> str:
    return (
        f"INSERT OR FAIL INTO {name} ({names}) VALUES {','.join([f'({places})'] * count)} {clause}"
    )


def _to_list(column: pa.ChunkedArray) -> list[Any]:
    """Through NumPy, which is many times faster, unless that would turn nulls into NaN."""
    is_lossy = column.null_count and not pa.types.is_string(column.type)
    return list(column.to_pylist() if is_lossy else column.to_numpy().tolist())


class Postgres(Dialect):
    begin_write = "BEGIN"
    begin_snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    now = func.date_part("epoch", func.clock_timestamp(), type_=Double)
    outages = (psycopg2.OperationalError, psycopg2.InterfaceError)
    bulk_writers = 2
    _skip_syncing, _resume_syncing = "SET synchronous_commit = off", "RESET synchronous_commit"

    def __init__(self, url: URL) -> None:
        defaults = {"connect_timeout": "3", "tcp_user_timeout": "5000", "client_encoding": "utf8"}
        self.engine = create_engine(
            url.set(drivername="postgresql+psycopg2", query=defaults | dict(url.query)),
            pool_pre_ping=True,
            pool_size=10,
            max_overflow=10,
            pool_timeout=10,
            **_ENGINE_OPTIONS,
        )

    @staticmethod
    def run_repeated(connection: Connection, sql: str, values: dict[str, Any]) -> Any:
        cursor, prepared = connection.connection.cursor(), connection.info
        if sql not in prepared:
            names, handle = list(dict.fromkeys(_NAMED.findall(sql))), f"q{len(prepared)}"
            numbered = _NAMED.sub(lambda found: f"${names.index(found[1]) + 1}", sql)
            # Left to itself, PostgreSQL would plan a statement anew for each length of an array.
            cursor.execute("SET plan_cache_mode = force_generic_plan")
            cursor.execute(f"PREPARE {handle} AS {numbered}")
            prepared[sql] = f"EXECUTE {handle}({', '.join(f'%({name})s' for name in names)})"
        cursor.execute(prepared[sql], values)
        return cursor

    def read_histories(
        self, connection: Connection, ids: list[str], beside: str, **values: int
    ) -> tuple[Any, list[tuple[str, int, Array]]]:
        sql = f"SELECT h.*, b.* FROM ({beside}) AS b LEFT JOIN ({_PACKED_HISTORIES}) AS h ON true"
        rows = self.run_repeated(connection, sql, values | {"ids": ids}).fetchall()
        return rows[0][3:] if rows else None, [
            (row[0], row[1], np.frombuffer(row[2] or b"", _PACKED_EVENT).astype(EVENT))
            for row in rows
            if row[0] is not None
        ]

    def lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('recengine schema'))")

    def guide_planner(self, connection: Connection) -> None:
        """With statistics on the column, a dataset that is newer than they are would seem empty."""
        for table in _LARGE_TABLES:
            connection.exec_driver_sql(f"ALTER TABLE {table} ALTER dataset SET STATISTICS 0")

    def limit_waiting(self, connection: Connection) -> None:
        connection.exec_driver_sql("SET statement_timeout = 500")

    def insertion(self, rows: pa.Table, shared: dict[str, int]) -> Insertion:
        for column, value in shared.items():
            rows = rows.append_column(column, pa.repeat(value, len(rows)))
        for number, field in enumerate(rows.schema):
            if pa.types.is_binary(field.type):
                spelt = [None if b is None else f"\\x{b.hex()}" for b in rows[number].to_pylist()]
                rows = rows.set_column(number, field.name, pa.array(spelt, pa.string()))
        text = io.BytesIO()
        pyarrow.csv.write_csv(rows, text, pyarrow.csv.WriteOptions(include_header=False))
        names = ", ".join(rows.column_names)

        def insert(connection: Connection, name: str, clause: str = "") -> None:
            text.seek(0)
            cursor = connection.connection.cursor()
            if not clause:
                cursor.copy_expert(f"COPY {name} ({names}) FROM STDIN (FORMAT csv)", text, 1 << 16)
                return
            # COPY cannot resolve conflicts, so the rows pass through a table of the connection's own.
            cursor.execute(f"CREATE TEMP TABLE passing (LIKE {name})")
            insert(connection, "passing")
            cursor.execute(f"INSERT INTO {name} ({names}) SELECT {names} FROM passing {clause}")
            cursor.execute("DROP TABLE passing")

        return insert

    def read_table(self, connection: Connection, sql: str, schema: pa.Schema) -> pa.Table:
        with tempfile.TemporaryFile() as text:
            cursor = connection.connection.cursor()
            cursor.copy_expert(f"COPY ({sql}) TO STDOUT (FORMAT csv, HEADER)", text)
            text.seek(0)
            return pyarrow.csv.read_csv(
                text,
                pyarrow.csv.ReadOptions(use_threads=False, block_size=32 << 20),
                pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=schema,
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )

    def stream(self, connection: Connection, sql: str, size: int) -> Iterator[list[Any]]:
        cursor = connection.connection.cursor()
        cursor.execute(f"DECLARE streamed NO SCROLL CURSOR FOR {sql}")
        is_full = True
        while is_full:
            cursor.execute(f"FETCH {size} FROM streamed")
            yield (rows := list(cursor.fetchall()))
            is_full = len(rows) == size
        cursor.execute("CLOSE streamed")

    def last_key(self, connection: Connection, table: str, column: str) -> int:
        last = "SELECT pg_sequence_last_value(pg_get_serial_sequence(%s, %s))"
        return connection.exec_driver_sql(last, (table, column)).scalar() or 0

    def set_last_key(self, connection: Connection, table: str, column: str, key: int) -> None:
        setting = "SELECT setval(pg_get_serial_sequence(%s, %s), %s)"
        connection.exec_driver_sql(setting, (table, column, key))

    def notice_growth(self, connection: Connection, is_loaded: bool) -> None:
        """Until autovacuum gets to it, the planner would think the tables small. Worse, requests
        keep their plans, and one made for a tiny table reads all of it however it has grown."""
        tables = ", ".join(f"'{table}'::regclass" for table in _LARGE_TABLES)
        grown = connection.exec_driver_sql(
            f"SELECT relname FROM pg_class WHERE oid IN ({tables}) "
            f"AND pg_relation_size(oid) / 8192 > 2 * relpages + 10 AND (relpages < 50 OR {is_loaded})"
        )
        if names := ", ".join(grown.scalars()):
            connection.exec_driver_sql(f"ANALYZE (SKIP_LOCKED) {names}")


DIALECTS: dict[str, type[Sqlite | Postgres]] = {
    "sqlite": Sqlite,
    "postgresql": Postgres,
    "postgres": Postgres,
}
