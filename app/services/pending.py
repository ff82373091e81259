"""An import's changes to existing rows, which wait in their `pending` column.

While the dataset is `staging` they are unpublished, and may be dropped. At any other time they
belong to the latest import, and whoever finds them may move them into place.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeAlias

from sqlalchemy import exists, or_, select

from app.infra.tables import datasets, events, items, users
from app.services import repeats
from app.services.service import NoDatasetError, Service, Session
from app.services.sweeps import Span, Writing, sweep

_Step: TypeAlias = Callable[[Session, str, str], None]
"""Takes a table's name, and the condition that selects some of its pending rows."""

ROWS_AT_ONCE = 10_000  # live writes wait for these

_ORDERS = {order.table.name: order for order in (items.c.key, users.c.key, events.c.user_key)}


def counts(session: Session) -> dict[str, int]:
    """By table. It reads an index entry for each, so call it outside a write."""
    counting = {name: f"SELECT count(*) FROM {name} WHERE {_all(session)}" for name in _ORDERS}
    return {
        name: session.connection.exec_driver_sql(sql).one()[0] for name, sql in counting.items()
    }


def apply_at_once(session: Session) -> None:
    """Call it while writing."""
    for name in _ORDERS:
        _apply(session, name, _all(session))


def apply(writing: Writing) -> None:
    _in_turns(writing, _apply)


def drop(writing: Writing) -> None:
    _in_turns(writing, _drop)


def apply_abandoned(service: Service) -> None:
    """Of imports whose jobs were given up on after they had published."""

    @contextmanager
    def writing(dataset: int) -> Iterator[Session]:
        with service.open(dataset) as session, session.writing():
            yield session

    has_some = (
        exists().where(table.c.dataset == datasets.c.key, table.c.pending.is_not(None))
        for table in (items, users, events)
    )
    with service.database.connect() as connection:
        keys = connection.scalars(
            select(datasets.c.key).where(~datasets.c.staging, or_(*has_some))
        ).all()
    for dataset in keys:
        with suppress(NoDatasetError):
            apply(partial(writing, dataset))


def _all(session: Session) -> str:
    return f"dataset = {session.key} AND pending IS NOT NULL"


def _in_turns(writing: Writing, step: _Step) -> None:
    def step_in(name: str, session: Session, span: Span) -> None:
        # Worded so that no planner reads the whole index of pending rows for each span.
        step(
            session,
            name,
            f"dataset = {session.key} AND {_ORDERS[name].name} BETWEEN {span.first} AND {span.last} "
            "AND CASE WHEN pending IS NULL THEN 0 ELSE 1 END = 1",
        )

    many = []
    with writing() as session:
        for name in _ORDERS:
            further = f"SELECT 1 FROM {name} WHERE {_all(session)} LIMIT 1 OFFSET {ROWS_AT_ONCE}"
            if session.connection.exec_driver_sql(further).all():
                many.append(name)
            else:
                step(session, name, _all(session))
    for name in many:
        sweep(writing, _ORDERS[name], partial(step_in, name), ROWS_AT_ONCE)


def _apply(session: Session, name: str, rows: str) -> None:
    if session.execute(select(datasets.c.staging).filter_by(key=session.key)).scalar():
        return  # a later import has begun, and the pending rows are now its own
    if name == events.name:
        repeats.overrule(session, rows)
    elif session.connection.exec_driver_sql(
        f"UPDATE {name} SET properties = pending, pending = NULL, "
        f"revision = {session.state.revision} WHERE {rows}"
    ).rowcount:
        session.mark_changed("items" if name == items.name else "users")


def _drop(session: Session, name: str, rows: str) -> None:
    session.connection.exec_driver_sql(f"UPDATE {name} SET pending = NULL WHERE {rows}")
