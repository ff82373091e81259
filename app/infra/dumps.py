"""A whole database as batches of rows that either kind of database can take.

Tables are described by the database itself, so a dump may be of any schema version.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import pyarrow as pa
from sqlalchemy import (
    Boolean,
    Column,
    Connection,
    Float,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    cast,
    exists,
    select,
)
from sqlalchemy.types import TypeEngine

from app.errors import ConflictError
from app.infra import schema, tables
from app.infra.database import Database

_ROWS_A_BATCH = 10_000
# How each kind of column is selected, and what it becomes. Any other, such as JSON, is text.
_KINDS: list[tuple[type[TypeEngine[Any]], type[TypeEngine[Any]] | None, Any]] = [
    (Boolean, Integer, pa.int64()),
    (Integer, None, pa.int64()),
    (Float, None, pa.float64()),
    (LargeBinary, None, pa.binary()),
    (TypeEngine, Text, pa.string()),
]


class Dump(NamedTuple):
    version: str
    tables: list[str]
    counters: dict[str, int]
    """The last key that each table generated, which a deleted row may have had."""
    rows: Callable[[str], Iterable[pa.RecordBatch]]
    """Of a table. There is at least one batch."""


def _own_tables(connection: Connection) -> dict[str, Table]:
    """The database may hold other programs' tables too."""
    found = MetaData()
    found.reflect(connection, only=lambda name, _: name in tables.metadata.tables)
    return {table.name: table for table in found.sorted_tables}


def _lasting_tables(connection: Connection) -> dict[str, Table]:
    """Without sign-ins, say: a restore must not bring back one that has been revoked."""
    return {
        name: table
        for name, table in _own_tables(connection).items()
        if not tables.metadata.tables[name].info.get("is_transient")
    }


def _counted_column(name: str) -> Column[int] | None:
    declared = tables.metadata.tables.get(name)
    return None if declared is None else declared.autoincrement_column


@contextmanager
def dumping(database: Database) -> Iterator[tuple[Dump, Connection]]:
    """The dump, and the connection, see one moment. Writers do not wait for them."""
    with database.connect() as connection, database.snapshot_on(connection):
        if (version := schema.version_of(connection)) is None:
            raise ConflictError(
                "The database is empty. Give this command the service's own RECENGINE_* settings."
            )
        own = _lasting_tables(connection)
        counters = {
            name: database.dialect.last_key(connection, name, column.name)
            for name in own
            if (column := _counted_column(name)) is not None
        }

        def rows(name: str) -> Iterator[pa.RecordBatch]:
            return _batches(database, connection, own[name])

        yield Dump(version, list(own), counters, rows), connection


def _batches(database: Database, connection: Connection, table: Table) -> Iterator[pa.RecordBatch]:
    selected, fields = [], {}
    for column in (column for column in table.columns if column.computed is None):
        _, as_, fields[column.name] = next(k for k in _KINDS if isinstance(column.type, k[0]))
        selected.append(cast(column, as_) if as_ else column)
    # In the key's order, which is the fastest to insert.
    sql = str(select(*selected).order_by(*table.primary_key).compile(connection))
    for rows in database.dialect.stream(connection, sql, _ROWS_A_BATCH):
        yield pa.RecordBatch.from_struct_array(pa.array(rows, pa.struct(fields)))


def require_empty(connection: Connection) -> None:
    for name, table in _lasting_tables(connection).items():
        if connection.scalar(select(exists().select_from(table))):
            raise ConflictError(
                f"The database already holds data (in {name}), and nothing was changed. "
                "Use an empty one."
            )


def load(database: Database, dump: Dump) -> dict[str, int]:
    """All or nothing, and up to this release's schema. Returns each table's number of rows."""
    dialect, counts = database.dialect, dict.fromkeys(dump.tables, 0)
    with database.writing() as connection:
        dialect.lock_schema(connection)
        require_empty(connection)
        if schema.version_of(connection) not in (None, dump.version):
            for table in reversed(_own_tables(connection).values()):
                table.drop(connection)
            connection.exec_driver_sql("DELETE FROM alembic_version")
        schema.upgrade(connection, dump.version)
        quote = connection.dialect.identifier_preparer.quote_identifier
        for name in dump.tables:
            for batch in filter(len, dump.rows(name)):
                rows = pa.table(batch).rename_columns(list(map(quote, batch.schema.names)))
                dialect.insert_table(connection, quote(name), rows, {})
                counts[name] += len(rows)
            if (column := _counted_column(name)) is not None and dump.counters.get(name):
                dialect.set_last_key(connection, name, column.name, dump.counters[name])
        schema.upgrade(connection, "head")
        dialect.guide_planner(connection)
    with database.connect() as connection:
        dialect.notice_growth(connection, is_loaded=True)
    return counts
