"""What each import did to the properties of an item or user, so that it can be taken back."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from pydantic_core import from_json, to_json
from sqlalchemy import ColumnElement, delete, select

from app.infra.database import Query
from app.infra.tables import property_changes
from app.services.service import Session
from recengine.data.catalogue import Entity

_OWN = "dataset = :dataset AND key = :key AND entity = :entity"
_READ = Query(f"SELECT source, replaced, offered FROM property_changes WHERE {_OWN}")
_WRITE = Query(
    "UPDATE property_changes SET replaced = :replaced, offered = :offered "
    f"WHERE {_OWN} AND source = :source"
)


@dataclass
class Change:
    source: int
    replaced: dict[str, Any]
    """The earlier value of each property that it changed."""
    offered: dict[str, Any] | None
    """Its values, if they only fill missing ones."""

    @classmethod
    def of(cls, source: int, stored: Mapping[str, Any], row: dict[str, Any], fills: bool) -> Self:
        if not fills:
            differing = (name for name, value in row.items() if stored.get(name) != value)
            return cls(source, {name: stored.get(name) for name in differing}, None)
        offered = {name: value for name, value in row.items() if value is not None}
        return cls(source, {name: None for name in offered if name not in stored}, offered)

    @classmethod
    def parse(cls, source: int, replaced: str, offered: str | None) -> Self:
        return cls(source, from_json(replaced), from_json(offered) if offered else None)

    def give_up(self, names: Collection[str]) -> bool:
        """Gives whether it had any of them."""
        mentions = [
            (values, name)
            for values in (self.replaced, self.offered or {})
            for name in names
            if name in values
        ]
        for values, name in mentions:
            del values[name]
        return bool(mentions)

    def columns(self) -> dict[str, Any]:
        offered = None if self.offered is None else to_json(self.offered).decode()
        return {"replaced": to_json(self.replaced).decode(), "offered": offered}

    def save(self, session: Session, entity: Entity, key: int) -> None:
        session.run(_WRITE, entity=entity, key=key, source=self.source, **self.columns())


def overrule(session: Session, entity: Entity, key: int, names: Collection[str]) -> None:
    """These properties were written live, so no undo may touch them."""
    for row in session.run(_READ, entity=entity, key=key).fetchall():
        change = Change.parse(*row)
        if change.give_up(names):
            change.save(session, entity, key)


def overrule_all(
    session: Session, entity: Entity, keys: Sequence[int], names: Collection[str]
) -> None:
    """The same in two statements."""
    own = select(*property_changes.c["key", "source", "replaced", "offered"])
    own = own.filter_by(dataset=session.key, entity=entity).where(property_changes.c.key.in_(keys))
    changes = ((key, Change.parse(*stored)) for key, *stored in session.execute(own).all())
    rows = [
        {"key": key, "entity": entity, "source": change.source} | change.columns()
        for key, change in changes
        if change.give_up(names)
    ]
    session.overwrite(property_changes, rows, "replaced", "offered")


def forget(session: Session, entity: Entity, keys: Sequence[int]) -> None:
    own = delete(property_changes).filter_by(dataset=session.key, entity=entity)
    session.execute(own.where(property_changes.c.key.in_(keys)))


def withdraw(
    session: Session,
    entity: Entity,
    source: int,
    scope: ColumnElement[bool],
    columns_of: Mapping[int, Collection[str]],
) -> dict[int, dict[str, Any]]:
    """Take an import out of the history. Gives the values that each key must get.

    `columns_of` has the properties in the file of each later import.
    """
    table = property_changes.c
    own = scope & (table.entity == entity)
    rows = select(*table["key", "source", "replaced", "offered"]).where(own, table.source >= source)
    histories = defaultdict(list)
    for key, *stored in session.execute(rows.order_by(table.key, table.source)).all():
        histories[key].append(stored)
    restored = {}
    for key, history in histories.items():
        if history[0][0] != source or not (undone := Change.parse(*history[0])).replaced:
            continue
        later = [Change.parse(*stored) for stored in history[1:]]
        restored[key] = _replayed(dict(undone.replaced), later, columns_of)
        for change in later:
            change.save(session, entity, key)
    session.execute(delete(property_changes).where(own, table.source == source))
    return restored


def _replayed(
    values: dict[str, Any], later: list[Change], columns_of: Mapping[int, Collection[str]]
) -> dict[str, Any]:
    """Passes restored values through the later changes, as if those had met them."""
    for change in later:
        for name, value in list(values.items()):
            if change.offered is None and name in columns_of[change.source]:
                change.replaced[name] = values.pop(name)
            elif name in (change.offered or {}) and value is not None:
                change.replaced.pop(name, None)
            elif change.offered and name in change.offered:
                change.replaced[name], values[name] = None, change.offered[name]
    return values
