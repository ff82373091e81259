"""Reading somebody else's PostgreSQL database: never writing to it, and never showing its password."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeAlias
from urllib.parse import quote, urlencode

import psycopg2
import psycopg2.extensions
import pyarrow as pa
from psycopg2 import sql

from recengine.errors import InvalidInputError, unknown_name

Row: TypeAlias = tuple[Any, ...]

# A stray @ or / in a password would make part of it the host's name, which errors show.
_URL = re.compile(r"postgres(ql)?://([^@/]*@)?[^@\0]+")
_CONNECTING = {"connect_timeout": "5", "keepalives_idle": "30", "application_name": "recengine"}
_FETCHED_ROWS = 20_000

# By PostgreSQL's number for the type. Every other type is read as the server writes it.
_NUMBERS = {20: pa.int64(), 21: pa.int64(), 23: pa.int64(), 700: pa.float64(), 701: pa.float64()}
_TIMES = {1082: pa.date32(), 1114: pa.timestamp("us"), 1184: pa.timestamp("us", "UTC")}
_ARRAYS = {
    **dict.fromkeys([1009, 1015], pa.list_(pa.string())),
    **dict.fromkeys([1005, 1007, 1016], pa.list_(pa.int64())),
    **dict.fromkeys([1021, 1022], pa.list_(pa.float64())),
}
_TYPES = {16: pa.bool_()} | _NUMBERS | _TIMES | _ARRAYS
_TEXTS = {25, 1043}
_NUMERIC = 1700


@dataclass(frozen=True)
class Address:
    url: str
    """Without the password."""
    password: str | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, url: str, password: str | None = None) -> Self:
        try:
            parts = psycopg2.extensions.parse_dsn(url) if _URL.fullmatch(url) else {}
        except (psycopg2.Error, ValueError):  # its message quotes the URL
            parts = {}
        if not {"user", "host", "dbname"} <= parts.keys() or not parts.get("port", "0").isdigit():
            raise InvalidInputError(
                "url must look like postgresql://user:password@host:5432/database. If the password "
                "has characters such as @, / or %, give it in the field password instead."
            )
        if "sslpassword" in parts or (password is not None and "password" in parts):
            raise InvalidInputError("Give one password: in url or in password, and no sslpassword.")
        if "\0" in (password or ""):
            raise InvalidInputError("password must not hold a NUL character.")
        password = parts.pop("password", password)
        user, host, name = (quote(parts.pop(part), safe="") for part in ("user", "host", "dbname"))
        port = f":{parts.pop('port')}" if "port" in parts else ""
        query = f"?{urlencode(parts, quote_via=quote)}" if parts else ""
        return cls(f"postgresql://{user}@{host}{port}/{name}{query}", password)


class Selection(NamedTuple):
    table: str | None
    query: str | None
    order: str | None
    """The column that says when a row was added."""


class Rows(NamedTuple):
    schema: pa.Schema
    rows: Iterator[Row]
    """With an order, each ends with that column as text, and with whether that equals `since`.

    A time more than a day ahead counts as none there.
    """

    def batch(self, rows: Sequence[Row]) -> pa.RecordBatch:
        columns = zip(self.schema, zip(*rows, strict=True), strict=False)
        arrays = []
        for column, cells in columns:
            try:
                arrays.append(pa.array(cells, column.type))
            except pa.ArrowException:
                raise InvalidInputError(
                    f"The column {column.name!r} cannot be read. Cast it to text, or leave it out."
                ) from None
        return pa.record_batch(arrays, schema=self.schema)


def check(address: Address, selection: Selection) -> list[str]:
    """The names of the columns, found without reading a row."""
    with _connected(address) as connection:
        connection.cursor().execute("SET LOCAL statement_timeout = '10s'")
        return [column.name for column in _described(connection, selection)[1]]


@contextmanager
def reading(address: Address, selection: Selection, since: str | None) -> Iterator[Rows]:
    """Rows from `since` on and those without a time, oldest first, through a cursor on the server."""
    with _connected(address) as connection:
        relation, columns = _described(connection, selection)
        if others := {column.type_code for column in columns} - _TYPES.keys() - _TEXTS:
            as_text = psycopg2.extensions.new_type(tuple(others), "TEXT", lambda text, _: text)
            psycopg2.extensions.register_type(as_text, connection)
        statement = "SELECT * FROM {relation}"
        if selection.order:
            mark = "{time}::text"
            if any(c.name == selection.order and c.type_code in _TIMES for c in columns):
                # As a bookmark, one row from the future would hide all that are added before it.
                mark = f"CASE WHEN {{time}} < now() + interval '1 day' THEN {mark} END"
            statement = f"SELECT *, {mark}, {{time}} = {{since}} FROM {{relation}}"
            statement += "" if since is None else " WHERE {time} >= {since} OR {time} IS NULL"
            statement += " ORDER BY {time} NULLS FIRST"
        time = sql.Identifier("q", selection.order or "unused")
        cursor = connection.cursor("recengine")
        cursor.itersize = _FETCHED_ROWS
        cursor.execute(
            sql.SQL(statement).format(relation=relation, time=time, since=sql.Literal(since))
        )
        schema = pa.schema([(c.name, _TYPES.get(c.type_code, pa.string())) for c in columns])
        yield Rows(schema, iter(cursor))


@contextmanager
def _connected(address: Address) -> Iterator[Any]:
    try:
        options = _CONNECTING | psycopg2.extensions.parse_dsn(address.url)
        options |= {"password": address.password, "client_encoding": "utf8"}
        with closing(psycopg2.connect(**options)) as connection:
            connection.set_session("REPEATABLE READ", readonly=True)
            # All rows will be fetched, and a bookmark must mean the same in every session.
            connection.cursor().execute(
                "SET LOCAL cursor_tuple_fraction = 1; SET LOCAL extra_float_digits = 3; "
                "SET LOCAL TIME ZONE 'UTC'"
            )
            yield connection
    except psycopg2.Error as error:
        reason = " ".join((error.diag.message_primary or str(error)).split())
        if address.password:
            reason = reason.replace(address.password, "...")
        raise InvalidInputError(f"The source's database answered: {reason}") from None


def _described(connection: Any, selection: Selection) -> tuple[sql.Composable, Sequence[Any]]:
    cursor = connection.cursor()
    if selection.table:
        cursor.execute("SELECT %s::regclass::text", [selection.table])  # quoted by the server
        relation = sql.SQL(f"{cursor.fetchone()[0]} AS q")
    else:
        relation = sql.SQL(f"(\n{selection.query}\n) AS q")
    cursor.execute(sql.SQL("SELECT * FROM {} LIMIT 0").format(relation))
    types = {column.name: column.type_code for column in cursor.description}
    if selection.order and selection.order not in types:
        raise unknown_name("refreshColumn", selection.order, types)
    if selection.order and types[selection.order] not in {*_NUMBERS, *_TIMES, _NUMERIC}:
        raise InvalidInputError(
            f"refreshColumn {selection.order!r} must be a timestamp, a date or a number. "
            "Cast it in a query."
        )
    return relation, cursor.description
