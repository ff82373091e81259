"""Items and users: creating, finding, describing and deleting them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Literal, NoReturn, TypeVar

from pydantic_core import from_json, to_json
from sqlalchemy import ColumnElement, Table, delete, select, update

from app.errors import ConflictError, NotFoundError
from app.infra import tables
from app.infra.database import Query
from app.services import property_changes
from app.services.experiments import tallies
from app.services.service import Session
from recengine.data.catalogue import Entity, check_property_name, checked_value
from recengine.data.cells import MAX_ID_LENGTH
from recengine.errors import InvalidInputError

T = TypeVar("T")

ID_RULE = f"1 to {MAX_ID_LENGTH} of the characters A-Z a-z 0-9 _ - : @ . (but not '.' or '..')"

_ID = re.compile(rf"[A-Za-z0-9_:@.-]{{1,{MAX_ID_LENGTH}}}")
_KEYS_A_STATEMENT = 5000


class Side:
    """Items or users, which are stored alike."""

    def __init__(self, entity: Entity, table: Table) -> None:
        self.entity, self.table = entity, table
        self.plural: Literal["items", "users"] = "items" if entity == "item" else "users"
        self.id_name = f"{entity}Id"
        name = table.name
        self.find = Query(
            f"SELECT key FROM {name} WHERE dataset = :dataset AND id = :id AND source <= :published"
        )
        next_key = f"SELECT coalesce(max(key) + 1, 0) FROM {name} WHERE dataset = :dataset"
        self.next_key = Query(next_key)
        # A conflict means that an unfinished import holds the id. Its properties stay pending.
        self.create = Query(
            f"INSERT INTO {name} (dataset, key, id, properties, source, revision) "
            f"VALUES (:dataset, ({next_key}), :id, '{{}}', {tables.LIVE}, :revision) "
            f"ON CONFLICT (dataset, id) DO UPDATE SET pending = {name}.properties, "
            f"properties = '{{}}', source = {tables.LIVE}, revision = :revision RETURNING key"
        )
        self.read = Query(
            f"SELECT properties, pending FROM {name} WHERE dataset = :dataset AND key = :key"
        )
        self.write = Query(
            f"UPDATE {name} SET properties = :properties, pending = :pending, revision = :revision "
            "WHERE dataset = :dataset AND key = :key"
        )


ITEMS = Side("item", tables.items)
USERS = Side("user", tables.users)
SIDES = {side.plural: side for side in (ITEMS, USERS)}


def is_valid_id(id_: str) -> bool:
    # HTTP clients resolve dots in a path, so deleting `/items/..` would reset the dataset.
    return bool(_ID.fullmatch(id_)) and id_ not in (".", "..")


def check_id(name: str, id_: str) -> None:
    """Recombee's rule, which only new ids must follow: imported ones may hold any character."""
    if not is_valid_id(id_):
        raise InvalidInputError(f"{name} {id_[:80]!r} is unknown, and a new id must be {ID_RULE}.")


def find(session: Session, side: Side, id_: str) -> int | None:
    rows = [] if "\0" in id_ else session.run(side.find, id=id_).fetchall()
    return rows[0][0] if rows else None


def next_key(session: Session, side: Side) -> int:
    [(key,)] = session.run(side.next_key).fetchall()
    return int(key)


def events_of(session: Session, side: Side, keys: Sequence[int]) -> ColumnElement[bool]:
    """Selects their events through an index, published or not."""
    events = tables.events.c
    if side is USERS:
        return (events.dataset == session.key) & events.user_key.in_(keys)
    blocks = next_key(session, USERS) // tables.USERS_A_BLOCK + 1
    in_any_block = session.service.database.dialect.each_below(events.user_block, blocks)
    return (events.dataset == session.key) & in_any_block & events.item_key.in_(keys)


def refuse_unknown(side: Side, id_: str, advice: str = "") -> NoReturn:
    check_id(side.id_name, id_)
    raise NotFoundError(f"There is no {side.entity} {id_!r}.{advice}")


def require(session: Session, side: Side, id_: str) -> int:
    key = find(session, side, id_)
    return refuse_unknown(side, id_) if key is None else key


def resolve(session: Session, wanted: Sequence[tuple[Side, str]], cascade: bool) -> list[int]:
    """The key of each entity. With `cascade`, missing ones are created: all of them, or none."""
    keys = [find(session, side, id_) for side, id_ in wanted]
    missing = [entity for entity, key in zip(wanted, keys, strict=True) if key is None]
    if not missing:
        return [key for key in keys if key is not None]
    for side, id_ in missing:
        check_id(side.id_name, id_)
    if not cascade:
        refuse_unknown(*missing[0], advice=" Add it first, or set cascadeCreate to true.")
    with session.writing():
        found = ((side, id_, find(session, side, id_)) for side, id_ in wanted)
        return [_create(session, side, id_) if key is None else key for side, id_, key in found]


def add(session: Session, side: Side, id_: str) -> None:
    with session.writing():
        if find(session, side, id_) is not None:
            raise ConflictError(f"The {side.entity} {id_!r} exists.")
        check_id(side.id_name, id_)
        _create(session, side, id_)


def _create(session: Session, side: Side, id_: str) -> int:
    session.mark_changed(side.plural)
    [(key,)] = session.run(side.create, id=id_).fetchall()
    return int(key)


def values_of(session: Session, side: Side, key: int) -> dict[str, Any]:
    rows = session.run(side.read, key=key).fetchall()
    stored = from_json(rows[0][0]) if rows else {}
    return {name: stored.get(name) for name in session.config.types[side.entity]}


def check_values(session: Session, side: Side, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values as they are stored. NaN, which is how pandas says "missing", is null."""
    types = session.config.types[side.entity]
    for name in values:
        if name not in types:
            check_property_name(name, side.entity)
            raise NotFoundError(
                f"There is no {side.entity} property {name!r}. Add it first, with "
                f"PUT /{session.state.id}/{side.plural}/properties/{name}?type=..."
            )
    return {
        name: checked_value(types[name], value if value == value else None, name)
        for name, value in values.items()
    }


def merged(stored: str, changes: Mapping[str, Any]) -> str:
    """A stored JSON object with these changes. Null unsets a property."""
    values = from_json(stored) | changes
    return to_json({name: value for name, value in values.items() if value is not None}).decode()


def write_values(session: Session, side: Side, key: int, changes: Mapping[str, Any]) -> None:
    """Call it while writing, with checked values. No import's end or undoing changes them."""
    property_changes.overrule(session, side.entity, key, changes)
    apply_values(session, side, key, changes)


def write_to_all(
    session: Session, side: Side, keys: Sequence[int], changes: Mapping[str, Any]
) -> None:
    """As `write_values` for each, in a few statements for thousands."""
    table, revision = side.table, session.state.revision
    stored = select(*table.c["key", "source", "properties", "pending"]).filter_by(
        dataset=session.key
    )
    for some in in_chunks(sorted(keys)):
        property_changes.overrule_all(session, side.entity, some, changes)
        rows = []
        for key, source, *old in session.execute(stored.where(table.c.key.in_(some))).all():
            if (new := [values and merged(values, changes) for values in old]) != old:
                own = {"key": key, "source": source, "revision": revision}
                rows.append(own | {"properties": new[0], "pending": new[1]})
                session.mark_changed(side.plural)
        session.overwrite(table, rows, "properties", "pending", "revision")


def apply_values(session: Session, side: Side, key: int, changes: Mapping[str, Any]) -> None:
    [(stored, pending)] = session.run(side.read, key=key).fetchall()
    updated = merged(stored, changes), pending and merged(pending, changes)
    if updated != (stored, pending):
        session.run(side.write, key=key, properties=updated[0], pending=updated[1])
        session.mark_changed(side.plural)


def set_values(
    session: Session, side: Side, id_: str, values: Mapping[str, Any], cascade: bool
) -> None:
    with session.writing():
        changes = check_values(session, side, values)
        [key] = resolve(session, [(side, id_)], cascade)
        write_values(session, side, key, changes)


def remove(session: Session, side: Side, keys: Sequence[int]) -> None:
    """Call it while writing."""
    for some in in_chunks(keys):
        delete_events(session, side, some)
        forget(session, side, some)


def delete_events(session: Session, side: Side, keys: Sequence[int]) -> None:
    theirs, repeats = events_of(session, side, keys), tables.repeats.c
    repeated: ColumnElement[bool]
    if side is USERS:
        repeated = repeats.user_key.in_(keys)
    else:  # repeats have no index by item, but each has an event
        users = select(tables.events.c.user_key).where(theirs)
        repeated = repeats.user_key.in_(users) & repeats.item_key.in_(keys)
    session.execute(delete(tables.repeats).where(repeats.dataset == session.key, repeated))
    session.count_event_changes(session.execute(delete(tables.events).where(theirs)).rowcount)


def forget(session: Session, side: Side, keys: Sequence[int]) -> None:
    """Of those without events. Only the key stays, so that other processes learn of the deletion."""
    owner = tables.impressions.c.user_key if side is USERS else tables.image_vectors.c.item_key
    session.execute(
        delete(owner.table).where(owner.table.c.dataset == session.key, owner.in_(keys))
    )
    if side is USERS:
        tallies.forget(session, keys)
    property_changes.forget(session, side.entity, keys)
    emptied = {"id": None, "properties": "{}", "pending": None, "revision": session.state.revision}
    own = side.table.c.dataset == session.key, side.table.c.key.in_(keys)
    session.execute(update(side.table).where(*own).values(emptied))
    session.mark_changed(side.plural)


def deleted_since(session: Session, side: Side, revision: int) -> dict[int, int | None]:
    """Each key, with the one that it was merged into."""
    table = side.table
    changed = select(table.c.key, table.c.successor, table.c.id).where(
        table.c.dataset == session.key, table.c.revision > revision
    )
    # With `id IS NULL` in the query, it could walk everyone who was ever deleted.
    return {key: successor for key, successor, id_ in session.execute(changed) if id_ is None}


def in_chunks(values: Sequence[T], size: int = _KEYS_A_STATEMENT) -> Iterator[list[T]]:
    remaining = iter(values)
    return iter(lambda: list(islice(remaining, size)), [])
