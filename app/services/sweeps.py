"""Walking a dataset's large tables in short transactions, between which live writes go on."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeAlias

from sqlalchemy import Column, ColumnElement, Connection, select

from app.services import entities
from app.services.service import Session

Writing: TypeAlias = Callable[[], AbstractContextManager[Session]]

LAST_KEY = 2**31 - 1

_ROWS_A_CHUNK = 20_000
_PAUSE_SECONDS = 0.003  # waiting writers poll for SQLite's turn


class Span(NamedTuple):
    """Keys from `first` to `last`, both included."""

    first: int
    last: int

    def of(self, session: Session, column: Column[Any]) -> ColumnElement[bool]:
        return (column.table.c.dataset == session.key) & column.between(self.first, self.last)


def chunk_end(
    connection: Connection, dataset: int, column: Column[Any], after: Any, rows: int | None = None
) -> Any:
    """The column's value a chunk of rows further on, or None if fewer are left."""
    ahead = select(column).where(column.table.c.dataset == dataset).order_by(column)
    ahead = ahead if after is None else ahead.where(column > after)
    return connection.execute(ahead.offset(rows or _ROWS_A_CHUNK).limit(1)).scalar()


def span_from(session: Session, column: Column[Any], first: int, rows: int | None = None) -> Span:
    last = chunk_end(session.connection, session.key, column, first - 1, rows)
    return Span(first, LAST_KEY if last is None else last)


def span_to(session: Session, column: Column[Any], last: int) -> Span:
    """For walking backwards."""
    behind = select(column).where(Span(0, last).of(session, column)).order_by(column.desc())
    return Span(session.execute(behind.offset(_ROWS_A_CHUNK).limit(1)).scalar() or 0, last)


def sweep(
    writing: Writing,
    column: Column[Any],
    step: Callable[[Session, Span], None],
    rows: int | None = None,
) -> None:
    """Call `step` for every key of the column, each time in a transaction of its own."""
    first, started = 0, None
    while first <= LAST_KEY:
        with writing() as session:
            started = session.state.revision if started is None else started
            span = span_from(session, column, first, rows)
            step(session, span)
            if span.last == LAST_KEY and column.name == "user_key":
                # A merge may have moved rows to a user who had been passed already.
                for key in entities.deleted_since(session, entities.USERS, started).values():
                    if key is not None:
                        step(session, Span(key, key))
        first = span.last + 1
        time.sleep(_PAUSE_SECONDS)
