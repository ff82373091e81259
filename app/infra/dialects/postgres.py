"""PostgreSQL, through psycopg2."""

import hashlib
import io
import os
import re
import socket
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import psycopg2
import pyarrow as pa
import pyarrow.csv
from psycopg2 import errors
from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Double,
    any_,
    create_engine,
    event,
    func,
    select,
)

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

_NAMED = re.compile(r":(\w+)")
# Either side finds out that the other's host has gone: the system's own keepalives take two hours.
_CLIENT_OPTIONS = {
    "client_encoding": "utf8",
    "connect_timeout": "3",
    "tcp_user_timeout": "5000",
    "keepalives_idle": "3",
    "keepalives_interval": "1",
}
_SESSION_OPTIONS = {
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "3",
    "tcp_keepalives_count": "3",
    "lock_timeout": f"{WAIT_SECONDS}s",
    "extra_float_digits": "3",  # some hosted servers round by default
    # Left to itself, PostgreSQL would plan a statement anew for each length of an array.
    "plan_cache_mode": "force_generic_plan",
}
_OLDEST_VERSION = 120_000  # for generated columns
_LARGE_TABLES = (
    *("events", "impressions", "items", "participants"),
    *("property_changes", "repeats", "responses", "users"),
)
# One string of bytes for each user. OFFSET keeps the planner from merging it into a join.
_PACKED_HISTORIES = (
    "SELECT id, key, (SELECT string_agg("
    "int4send(item_key) || float8send(value) || int2send(kind) || int8send(time), '') "
    f"FROM (SELECT item_key, value, kind, time {FROM_EVENTS} AND user_key = users.key "
    f"ORDER BY time, item_key, kind LIMIT :limit) AS own) {FROM_USERS} "
    "AND id = ANY(:ids) OFFSET 0"
)
_PACKED_EVENT = np.dtype([("items", ">i4"), ("values", ">f8"), ("kinds", ">i2"), ("times", ">i8")])


class Postgres(Dialect):
    # A frozen process would otherwise keep its dataset's turn for ever.
    begin_write = (
        "BEGIN ISOLATION LEVEL READ COMMITTED; "
        "SET LOCAL idle_in_transaction_session_timeout = '60s'"
    )
    begin_snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    now = func.date_part("epoch", func.clock_timestamp(), type_=Double)
    # The last is what a write gets from a server that a failover has made read-only.
    outages = (psycopg2.OperationalError, psycopg2.InterfaceError, psycopg2.InternalError)
    bulk_writers = 2
    _skip_syncing, _resume_syncing = "SET synchronous_commit = off", "RESET synchronous_commit"

    def __init__(self, url: URL) -> None:
        self.engine = create_engine(
            url.set(drivername="postgresql+psycopg2", query=_CLIENT_OPTIONS | dict(url.query)),
            pool_pre_ping=True,
            pool_size=10,
            max_overflow=10,
            pool_timeout=10,
            **ENGINE_OPTIONS,
        )
        self._drivers: WeakValueDictionary[int, Any] = WeakValueDictionary()
        event.listen(self.engine, "connect", lambda new, _: self._drivers.update({id(new): new}))
        event.listen(self.engine, "connect", self._configure)

    @staticmethod
    def _configure(connection: Any, _record: Any) -> None:
        """By statements, since PgBouncer refuses these as options of the connection."""
        encoding = connection.get_parameter_status("server_encoding")
        if connection.server_version < _OLDEST_VERSION or encoding not in ("UTF8", "SQL_ASCII"):
            raise InvalidInputError(
                "Use PostgreSQL 12 or later, and a database created with ENCODING 'UTF8'. This is "
                f"version {connection.server_version // 10_000}, with {encoding}."
            )
        settings = (f"SET {name} = '{value}'" for name, value in _SESSION_OPTIONS.items())
        connection.cursor().execute("; ".join(settings))

    @staticmethod
    def run_repeated(connection: Connection, sql: str, values: dict[str, Any]) -> Any:
        cursor, prepared = connection.connection.cursor(), connection.info
        try:
            if sql not in prepared:
                prepared[sql] = _prepare(cursor, sql)
            cursor.execute(prepared[sql], values)
        except (errors.DuplicatePreparedStatement, errors.InvalidSqlStatementName) as error:
            raise psycopg2.OperationalError(
                "Its sessions are shared between clients. Put the pooler in session mode."
            ) from error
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
        connection.exec_driver_sql(
            "SET LOCAL lock_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0; "
            "SELECT pg_advisory_xact_lock(hashtext('recengine schema'))"
        )

    def guide_planner(self, connection: Connection) -> None:
        """With statistics on the column, a dataset that is newer than they are would seem empty."""
        for table in _LARGE_TABLES:
            connection.exec_driver_sql(f"ALTER TABLE {table} ALTER dataset SET STATISTICS 0")

    def each_below(self, column: ColumnElement[int], count: int) -> ColumnElement[bool]:
        """Shown a long list, the planner would rather read the dataset's whole index."""
        numbers = select(func.generate_series(0, count - 1)).scalar_subquery()
        return column == any_(func.array(numbers))

    def limit_waiting(self, connection: Connection) -> None:
        connection.exec_driver_sql("SET statement_timeout = 500")

    def break_off(self, driver: Any = None) -> None:
        drivers = [driver] if driver else [weak() for weak in self._drivers.valuerefs()]
        for each in filter(None, drivers):
            with (
                suppress(OSError, psycopg2.Error),
                socket.socket(fileno=os.dup(each.fileno())) as own,
            ):
                own.shutdown(socket.SHUT_RDWR)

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
            # It serves the whole transaction, which would keep a lock on each one that it dropped.
            via = f"passing_{name}"
            cursor.execute(f"CREATE TEMP TABLE IF NOT EXISTS {via} (LIKE {name}) ON COMMIT DROP")
            insert(connection, via)
            cursor.execute(f"INSERT INTO {name} ({names}) SELECT {names} FROM {via} {clause}")
            cursor.execute(f"TRUNCATE {via}")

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

    def trim_log(self) -> None:
        """The server sees to it."""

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


def _prepare(cursor: Any, sql: str) -> str:
    """The statement that runs it from then on."""
    names = list(dict.fromkeys(_NAMED.findall(sql)))
    # If a pooler shares sessions, a mere number could name another client's statement.
    handle = f"q{hashlib.sha256(sql.encode()).hexdigest()[:24]}"
    numbered = _NAMED.sub(lambda found: f"${names.index(found[1]) + 1}", sql)
    cursor.execute(f"PREPARE {handle} AS {numbered}")
    return f"EXECUTE {handle}({', '.join(f'%({name})s' for name in names)})"
