"""Items and users as a person looks them up: a page at a time, with a title and a picture."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json
from sqlalchemy import ColumnElement, Select, Text, func, select

from app.infra.tables import events
from app.services import entities, properties
from app.services.entities import ITEMS, USERS, Side
from app.services.image_vectors import image_names
from app.services.service import Session
from recengine.data.feedback import Kind
from recengine.data.histories import NO_TIME

_MOST_NAMES_REMOVED = 20  # SQLite limits how deep an expression may be
_TITLE_WORDS = ("title", "name", "description")


@dataclass(frozen=True)
class Entry:
    id: str
    title: str | None = None
    picture: str | None = None
    """Its URL, which comes from uploaded data."""
    details: tuple[tuple[str, Any], ...] = ()
    """Its other properties that have a value."""


class Visit(NamedTuple):
    item: Entry
    kind: Kind
    value: float
    seconds: float | None


class Browser:
    def __init__(self, session: Session, side: Side) -> None:
        self._session, self._side, self._columns = session, side, side.table.c
        self._types = session.config.types[side.entity]
        roles = {
            entry["role"]["name"]: entry["name"]
            for entry in properties.list_all(session, side)
            if "role" in entry
        }
        texts = sorted((name for name, type_ in self._types.items() if type_ == "string"), key=len)
        named = (name for word in _TITLE_WORDS for name in texts if word in name.lower())
        self.title_name = roles.get("title") or next(named, None)
        primary = [name for role, name in roles.items() if role.startswith("primary")]
        self._images = sorted(image_names(self._types), key=lambda name: name not in primary)
        hidden = (self.title_name, *self._images)
        self.detail_names = [
            name for name, type_ in self._types.items() if name not in hidden and type_ != "vector"
        ]

    def page(self, search: str, offset: int, count: int) -> list[Entry]:
        """In the order of their arrival. `search` is text in the id or in any property."""
        found = self._all().order_by(self._columns.key).offset(offset).limit(count)
        if wanted := search.replace("\0", ""):
            found = found.where(self._holds(wanted))
        return list(self._read(found).values())

    def by_keys(self, keys: Sequence[int]) -> dict[int, Entry]:
        return self._read(self._all().where(self._columns.key.in_(keys)))

    def by_ids(self, ids: Sequence[str]) -> list[Entry]:
        """In the order given. An unknown id gets an entry with nothing else."""
        own = self._all().where(self._columns.id.in_([id_ for id_ in ids if "\0" not in id_]))
        found = {entry.id: entry for entry in self._read(own).values()}
        return [found.get(id_) or Entry(id_) for id_ in ids]

    def id_meant_by(self, text: str) -> str:
        """The text itself if it is an id or matches nothing; otherwise its first match's id."""
        if entities.find(self._session, self._side, text) is not None:
            return text
        return next((entry.id for entry in self.page(text, 0, 1)), text)

    def any_id(self) -> str | None:
        start = random.randrange(max(entities.next_key(self._session, self._side), 1))
        for first in (start, 0):
            later = self._all().where(self._columns.key >= first).order_by(self._columns.key)
            for entry in self._read(later.limit(1)).values():
                return entry.id
        return None

    def _holds(self, text: str) -> ColumnElement[bool]:
        in_id = self._columns.id.icontains(text, autoescape=True)
        if not self._types:
            return in_id
        values: ColumnElement[str] = self._columns.properties
        mistakable = [name for name in self._types if text.lower() in name.lower()]
        for name in mistakable[:_MOST_NAMES_REMOVED]:
            values = func.replace(values, f'"{name}":', "", type_=Text)
        return in_id | values.icontains(to_json(text).decode()[1:-1], autoescape=True)

    def _all(self) -> Select[Any]:
        alive = self._session.visible(self._side.table), self._columns.id.is_not(None)
        return select(*self._columns["key", "id", "properties"]).where(*alive)

    def _read(self, statement: Select[Any]) -> dict[int, Entry]:
        rows = self._session.execute(statement)
        return {key: self._entry(id_, from_json(values)) for key, id_, values in rows}

    def _entry(self, id_: str, values: dict[str, Any]) -> Entry:
        urls = next((values[name] for name in self._images if values.get(name)), None)
        title = values.get(self.title_name or "")
        return Entry(
            id_,
            None if title is None else str(title),
            urls[0] if isinstance(urls, list) else urls,
            tuple((name, values[name]) for name in self.detail_names if name in values),
        )


def history(session: Session, user_id: str, count: int) -> tuple[list[Visit], int]:
    """A user's latest events, newest first, and how many they have in all."""
    key = entities.require(session, USERS, user_id)
    own = session.visible(events), entities.events_of(session, USERS, [key])
    latest = select(*events.c["item_key", "kind", "value", "time"]).where(*own)
    with session.snapshot():
        rows = session.execute(latest.order_by(events.c.time.desc()).limit(count)).all()
        items = Browser(session, ITEMS).by_keys([row.item_key for row in rows])
        total = session.execute(select(func.count()).where(*own)).scalar_one()
    return [
        Visit(items[item], Kind(kind), value, None if at == NO_TIME else at / 1e6)
        for item, kind, value, at in rows
    ], total
