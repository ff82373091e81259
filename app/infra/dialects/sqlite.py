"""SQLite: one file in WAL mode, whose writers take turns by a file lock."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from filelock import FileLock
from sqlalchemy import URL, ColumnElement, Connection, Double, bindparam, create_engine, event, func

from app.infra.dialects.base import (
    ENGINE_OPTIONS,
    EVENT,
    FROM_EVENTS,
    FROM_USERS,
    WAIT_SECONDS,
    Dialect,
    Insertion,
)
from recengine.arrays import Array
from recengine.errors import InvalidInputError

_OLDEST_VERSION = (3, 35)  # for RETURNING
_LOG_BYTES = 64 << 20
_SECONDS_FOR_READERS = 0.25
_INSERTED_ROWS = 100
_FETCHED_ROWS = 20_000

# An index's rows, then how many share each longer prefix of its columns.
_SQLITE_STATISTICS = [
    ("events", "events", "10000000 10000000 10 2 1 1"),
    ("events", "events_by_item", "10000000 10000000 20000 2 1"),
    ("events", "events_pending", "100 100"),
    ("repeats", "repeats", "10000000 10000000 10 2 1 1 1"),
    ("property_changes", "property_changes", "1000000 1000000 2 1 1"),
    ("participants", "participants", "1000000 1000000 2 1 1"),
    ("responses", "responses", "1000000 1000000 4 2 1 1"),
    ("jobs", "jobs_by_dataset", "100000 100000 1"),
    ("jobs", "jobs_by_kind", "100000 100000 100 5 1"),
    ("jobs", "jobs_by_status", "100000 20"),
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

# The first row carries the user's key, and a time that sorts before any event's.
_HISTORY = (
    f"SELECT key, 0, 0, -2 {FROM_USERS} AND id = :id UNION ALL SELECT item_key, value, kind, time "
    f"{FROM_EVENTS} AND user_key = (SELECT key {FROM_USERS} AND id = :id) "
    "ORDER BY 4, 1, 3 LIMIT :limit + 1"
)


class Sqlite(Dialect):
    begin_write = "BEGIN IMMEDIATE"
    begin_snapshot = "BEGIN"
    now = (func.julianday("now", type_=Double) - 2440587.5) * 86400
    outages = (sqlite3.OperationalError,)
    _skip_syncing, _resume_syncing = "PRAGMA synchronous = NORMAL", "PRAGMA synchronous = FULL"

    def __init__(self, url: URL) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_VERSION:
            raise InvalidInputError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and 3.35 or later is needed. "
                "Use another Python, or give RECENGINE_DATABASE_URL a PostgreSQL database."
            )
        self._path = path = Path(url.database or "")
        if not path.parent.is_dir():
            raise InvalidInputError(
                f"There is no folder {path.parent} for the database. Create it."
            )
        path.touch(mode=0o600)
        # SQLite's own waiting backs off to 100 ms a try, so a busy import would starve other writers.
        self._turn = FileLock(f"{path}.lock", timeout=WAIT_SECONDS, poll_interval=0.002)
        self.engine = create_engine(
            url,
            max_overflow=-1,
            connect_args={"timeout": WAIT_SECONDS, "check_same_thread": False},
            **ENGINE_OPTIONS,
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
            f"journal_size_limit = {_LOG_BYTES}",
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

    def each_below(self, column: ColumnElement[int], count: int) -> ColumnElement[bool]:
        """As literals, since SQLite limits parameters to 32,766."""
        return column.in_(bindparam(None, list(range(count)), literal_execute=True))

    def limit_waiting(self, connection: Connection) -> None:
        connection.exec_driver_sql("PRAGMA busy_timeout = 100")

    def break_off(self, driver: Any = None) -> None:
        """There is no server to hang."""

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

    def trim_log(self) -> None:
        """SQLite starts it anew only at a moment with no reader, which a busy service never has."""
        log = Path(f"{self._path.resolve()}-wal")
        if log.exists() and log.stat().st_size > _LOG_BYTES:
            with self._turn, closing(sqlite3.connect(self._path, _SECONDS_FOR_READERS)) as own:
                own.execute("PRAGMA wal_checkpoint(TRUNCATE)")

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
