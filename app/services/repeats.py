"""Events that several imports, or an import and a live write, all hold.

The event's row has the value that counts, and one source that gave it. Every other holder has a row
in `repeats`, so a repeat never outlives its event. Call all of these while writing.
"""

from typing import Any

from app.infra.database import Query
from app.infra.dialects import Insertion
from app.infra.tables import LIVE
from app.services.service import Session

EVENT_KEY = "dataset, user_key, time, item_key, kind"

_CLAIM = "source, value, session, details"
_INTO = f"INSERT INTO repeats ({EVENT_KEY}, {_CLAIM})"
_IN_SPAN = "dataset = :dataset AND user_key BETWEEN :first AND :last"


def _matching(table: str, outer: str, condition: str = "", user: str = "") -> str:
    """The rows of `table`, called `other`, that are the same event as the row of `outer`."""
    same = [f"other.{name} = {outer}.{name}" for name in ("dataset", "time", "item_key", "kind")]
    same += [f"other.user_key = {user or f'{outer}.user_key'}", condition or "true"]
    return f"FROM {table} AS other WHERE {' AND '.join(same)}"


def _has(rows: str) -> str:
    """Unlike EXISTS, no planner makes a join of this, which could read the whole dataset."""
    return f"(SELECT 1 {rows} LIMIT 1) IS NOT NULL"


_ADD_LIVE = Query(
    f"{_INTO} SELECT {EVENT_KEY}, {LIVE}, :value, :session, :details FROM events "
    "WHERE dataset = :dataset AND user_key = :user AND time = :time AND item_key = :item "
    f"AND kind = :kind AND source <> {LIVE} ON CONFLICT DO NOTHING"
)
_DROP_ORPHANS = Query(
    "DELETE FROM repeats WHERE dataset = :dataset AND user_key = :user "
    f"AND NOT {_has(_matching('events', 'repeats'))}"
)
_TO_TARGET = f"{_INTO} SELECT dataset, :target, time, item_key, kind, {_CLAIM}"
_COPY = Query(
    f"{_TO_TARGET} FROM repeats WHERE dataset = :dataset AND user_key = :user ON CONFLICT DO NOTHING"
)
_KEEP_SHARED = Query(
    f"{_TO_TARGET} FROM events WHERE dataset = :dataset AND user_key = :user "
    f"AND {_has(_matching('events', 'events', user=':partner'))} ON CONFLICT DO NOTHING"
)
_OF_SOURCE = f"{_IN_SPAN} AND source = :source"
_DROP_OWN = Query(
    f"DELETE FROM repeats WHERE {_OF_SOURCE} "
    f"AND {_has(_matching('events', 'repeats', 'other.source = repeats.source'))}"
)
_DROP = Query(f"DELETE FROM repeats WHERE {_OF_SOURCE}")
_HAND_OVER = Query(
    f"UPDATE events SET ({_CLAIM}) = (SELECT other.source, other.value, other.session, "
    f"coalesce(other.details, events.details) {_matching('repeats', 'events')} "
    f"ORDER BY other.source DESC LIMIT 1) WHERE {_OF_SOURCE} "
    f"AND {_has(_matching('repeats', 'events'))}"
)
_DELETE_EVENTS = Query(f"DELETE FROM events WHERE {_OF_SOURCE}")
_IS_SETTLED = "other.source <= :source"
_IS_LATER = f"{_IS_SETTLED} AND other.source > repeats.source"
_PRUNE = Query(
    f"DELETE FROM repeats WHERE {_IN_SPAN} AND source <= :source "
    f"AND ({_has(_matching('events', 'repeats', _IS_SETTLED))} "
    f"OR {_has(_matching('repeats', 'repeats', _IS_LATER))})"
)


def add_live(session: Session, /, **event: Any) -> None:
    session.run(_ADD_LIVE, **event)


def drop_orphans(session: Session, user: int) -> None:
    """After some of a user's events were deleted."""
    session.run(_DROP_ORPHANS, user=user)


def copy(session: Session, target: int, source: int) -> None:
    """Before one user's events are copied to another: of those that both have, keep both holders."""
    session.run(_COPY, target=target, user=source)
    for user, partner in ((source, target), (target, source)):
        session.run(_KEEP_SHARED, target=target, user=user, partner=partner)


def stage(session: Session, insert: Insertion, first: int, last: int) -> int:
    """Insert an import's events for users in this span. Gives how many were there already."""
    connection = session.connection
    # Nothing here is a Query, whose plan might date from when the table was small.
    theirs = f"dataset = {session.key} AND user_key BETWEEN {first} AND {last} ORDER BY user_key"
    if not connection.exec_driver_sql(f"SELECT 1 FROM events WHERE {theirs} LIMIT 1").all():
        insert(connection, "events")
        return 0
    columns = f"{EVENT_KEY}, {_CLAIM}"
    connection.exec_driver_sql(
        f"CREATE TEMP TABLE arriving AS SELECT {columns} FROM events LIMIT 0"
    )
    insert(connection, "arriving")
    arriving = f"SELECT {columns} FROM arriving WHERE"
    repeated = connection.exec_driver_sql(
        f"{_INTO} {arriving} {_has(_matching('events', 'arriving'))} ON CONFLICT DO NOTHING"
    ).rowcount
    # Not ON CONFLICT ... WHERE, by which PostgreSQL would lock and rewrite every unchanged row.
    is_there = _has(_matching("events", "arriving", "other.value = arriving.value"))
    connection.exec_driver_sql(
        f"INSERT INTO events ({columns}) {arriving} NOT {is_there} "
        f"ON CONFLICT ({EVENT_KEY}) DO UPDATE SET pending = excluded.value"
    )
    connection.exec_driver_sql("DROP TABLE arriving")
    return repeated


def overrule(session: Session, rows: str) -> None:
    """Give these events the latest import's pending values. The old ones stay, for an undo."""
    session.connection.exec_driver_sql(
        f"{_INTO} SELECT {EVENT_KEY}, {_CLAIM} FROM events WHERE {rows} ON CONFLICT DO NOTHING"
    )
    session.connection.exec_driver_sql(
        "UPDATE events SET value = pending, pending = NULL, "
        f"source = {session.state.published_import} WHERE {rows}"
    )


def withdraw(session: Session, source: int, first: int, last: int) -> tuple[int, int]:
    """Take an import out of these users' events. Gives how many went, and how many others hold."""
    scope = {"source": source, "first": first, "last": last}
    session.run(_DROP_OWN, **scope)
    kept = session.run(_DROP, **scope).rowcount + session.run(_HAND_OVER, **scope).rowcount
    return session.run(_DELETE_EVENTS, **scope).rowcount, kept


def prune(session: Session, source: int, first: int, last: int) -> None:
    """No source up to this one can be undone any more, so an event needs only one of them."""
    session.run(_PRUNE, source=source, first=first, last=last)
