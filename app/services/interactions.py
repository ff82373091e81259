"""Live events: adding, listing and deleting them, and moving them between users."""

import time
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import delete, select, update

from app.errors import ConflictError, NotFoundError
from app.infra.database import Query
from app.infra.tables import LIVE, events, items, users
from app.services import entities, repeats
from app.services.entities import ITEMS, USERS, Side
from app.services.experiments import tallies
from app.services.repeats import EVENT_KEY
from app.services.service import Session
from recengine.data.feedback import Kind
from recengine.data.histories import NO_TIME
from recengine.errors import InvalidInputError

_COLUMNS = "time, item_key, kind, value, source, session, details"
# A conflict with a row of an unfinished import is none: the live event takes its place.
_TAKE_OVER = (
    f"ON CONFLICT ({EVENT_KEY}) DO UPDATE SET value = excluded.value, source = excluded.source, "
    "session = excluded.session, details = excluded.details "
    "WHERE events.source > :published AND excluded.source <= :published"
)
_ADD = Query(
    f"INSERT INTO events (dataset, user_key, {_COLUMNS}) "
    f"VALUES (:dataset, :user, :time, :item, :kind, :value, {LIVE}, :session, :details) {_TAKE_OVER}"
)
_COPY = Query(
    f"INSERT INTO events (dataset, user_key, pending, {_COLUMNS}) "
    f"SELECT dataset, :target, pending, {_COLUMNS} "
    f"FROM events WHERE dataset = :dataset AND user_key = :source {_TAKE_OVER}"
)
_DELETE_LESSER_PORTIONS = Query(
    "DELETE FROM events WHERE dataset = :dataset AND user_key = :user "
    f"AND kind = {Kind.VIEW_PORTION.value} AND source = {LIVE} AND EXISTS ("
    "SELECT 1 FROM events AS other WHERE other.dataset = :dataset AND other.user_key = :user "
    f"AND other.item_key = events.item_key AND other.kind = events.kind AND other.source = {LIVE} "
    "AND coalesce(other.session, '') = coalesce(events.session, '') "
    "AND (other.value, other.time) > (events.value, events.time))"
)
_SAME_PAIR = (
    "FROM events WHERE dataset = :dataset AND user_key = :user AND item_key = :item "
    "AND kind = :kind AND source <= :published"
)
_OF_PAIR = Query(f"SELECT time, value, session, details {_SAME_PAIR}")
_DELETE_AT = Query(f"DELETE {_SAME_PAIR} AND time = :time")

VALUE_NAMES = {
    Kind.PURCHASE: "amount",
    Kind.CART_ADDITION: "amount",
    Kind.RATING: "rating",
    Kind.VIEW_PORTION: "portion",
}


@dataclass
class Event:
    kind: Kind
    user: str
    item: str
    seconds: float | None = None
    """Since 1970; now, if left out."""
    value: float = 1
    """A rating is from -1 to 1, whatever the dataset's scale."""
    session: str | None = None
    details: dict[str, Any] = field(default_factory=dict)


def _microseconds(seconds: float) -> int:
    return round(seconds * 1e6)


def add(session: Session, event: Event, cascade: bool) -> None:
    with session.writing():
        user, item = entities.resolve(session, [(USERS, event.user), (ITEMS, event.item)], cascade)
        pair = {"user": user, "item": item, "kind": event.kind.value}
        moment = _microseconds(time.time() if event.seconds is None else event.seconds)
        value = event.value
        if event.kind == Kind.RATING:
            lowest, highest = session.config.settings.scale
            value = lowest + (value + 1) / 2 * (highest - lowest)
        replaced = _superseded_portions(session, event, pair, moment)
        details = to_json(event.details).decode() if event.details else None
        row = {"time": moment, "value": value, "session": event.session, "details": details}
        if session.run(_ADD, **pair, **row).rowcount:
            for earlier in replaced:
                session.run(_DELETE_AT, **pair, time=earlier)
                repeats.drop_orphans(session, user)
            session.count_event_changes(1)
            if (recomm_id := event.details.get("recommId")) and not event.details.get(
                "autoPresented"
            ):
                tallies.count_event(session, user, event.user, event.kind, recomm_id)
            return
        # The sender takes the refusal to mean that the event is safe, so no undo may remove it.
        repeats.add_live(session, **pair, **row)
    raise ConflictError("This user already has such an event with this item at this time.")


def _superseded_portions(
    session: Session, event: Event, pair: dict[str, int], moment: int
) -> list[int]:
    """A user has one view portion for each item and session, and it only grows."""
    if event.kind != Kind.VIEW_PORTION:
        return []
    rows = [row for row in session.run(_OF_PAIR, **pair).fetchall() if row[2] == event.session]
    for stored_time, portion, _, details in rows:
        if stored_time >= moment or portion > event.value:
            raise ConflictError("The stored view portion is as recent, or larger.")
        if (spent := from_json(details or "{}").get("timeSpent")) is not None:
            event.details["timeSpent"] = max(spent, event.details.get("timeSpent", 0))
    return [row[0] for row in rows]


def remove(session: Session, event: Event) -> None:
    """A view portion is chosen by its session; other events by their time, or else all go."""
    with session.writing():
        user = entities.require(session, USERS, event.user)
        item = entities.require(session, ITEMS, event.item)
        pair = (
            events.c.user_key == user,
            events.c.item_key == item,
            events.c.kind == event.kind.value,
        )
        matching = delete(events).where(session.visible(events), *pair)
        if event.kind == Kind.VIEW_PORTION:
            matching = matching.where(events.c.session == event.session)
        elif event.seconds is not None:
            matching = matching.where(events.c.time == _microseconds(event.seconds))
        if not (removed := session.execute(matching).rowcount):
            raise NotFoundError("No event matches this user, item and timestamp or session.")
        session.count_event_changes(removed)
        repeats.drop_orphans(session, user)


def list_of(session: Session, side: Side, id_: str, kind: Kind) -> list[dict[str, Any]]:
    """Oldest first, in Recombee's shape."""
    key = entities.require(session, side, id_)
    rows = session.execute(
        select(users.c.id, items.c.id, *events.c["time", "value", "session", "details"])
        .select_from(events)
        .join(users, (users.c.dataset == events.c.dataset) & (users.c.key == events.c.user_key))
        .join(items, (items.c.dataset == events.c.dataset) & (items.c.key == events.c.item_key))
        .where(entities.events_of(session, side, [key]), events.c.kind == kind.value)
        .where(session.visible(events))
    )
    lowest, highest = session.config.settings.scale
    listed = []
    for user, item, moment, stored, session_id, details in sorted(rows, key=lambda row: row[2]):
        entry = {"userId": user, "itemId": item}
        entry["timestamp"] = None if moment == NO_TIME else moment / 1e6
        if kind in VALUE_NAMES:
            value = (
                2 * (stored - lowest) / (highest - lowest) - 1 if kind == Kind.RATING else stored
            )
            entry[VALUE_NAMES[kind]] = round(value, 12)
        if session_id is not None:
            entry["sessionId"] = session_id
        listed.append(entry | from_json(details or "{}"))
    return listed


def merge_users(session: Session, target_id: str, source_id: str, cascade: bool) -> None:
    if target_id == source_id:
        raise InvalidInputError(
            "A user cannot be merged into themselves. Name two different users."
        )
    with session.writing():
        source = entities.require(session, USERS, source_id)
        [target] = entities.resolve(session, [(USERS, target_id)], cascade)
        copy_events(session, target, source)
        tallies.hand_over(session, target, source)
        entities.remove(session, USERS, [source])
        merged = users.c.dataset == session.key, users.c.key == source
        session.execute(update(users).where(*merged).values(successor=target))


def copy_events(session: Session, target: int, source: int) -> None:
    """From one user to another, whose own event stays where both have the same."""
    repeats.copy(session, target, source)
    session.run(_COPY, target=target, source=source)
    session.run(_DELETE_LESSER_PORTIONS, user=target)
    repeats.drop_orphans(session, target)
