"""Declaring and deleting the properties of items and users."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Select, delete, insert, or_, select

from app.errors import ConflictError, NotFoundError
from app.infra.tables import image_vectors, properties
from app.services import entities
from app.services.entities import ITEMS, Side
from app.services.service import Session
from recengine.data.catalogue import check_property_name
from recengine.data.properties import PropertyType
from recengine.errors import InvalidInputError

MAX_PROPERTIES = 2000

_ROLES = (
    *("title", "summary", "url", "tags", "categories", "category", "genres", "genre", "price"),
    *(
        "primary-image",
        "primary_image",
        "primaryImage",
        "publish-date",
        "publish_date",
        "publishDate",
    ),
)


def _own(session: Session, side: Side) -> tuple[Any, ...]:
    return properties.c.dataset == session.key, properties.c.entity == side.entity


def list_all(session: Session, side: Side) -> list[dict[str, Any]]:
    rows = session.execute(select(properties).where(*_own(session, side)))
    described = [{"name": row.name, "type": row.type, **row.details} for row in rows]
    return sorted(described, key=lambda entry: entry["name"])


def describe(session: Session, side: Side, name: str) -> dict[str, Any]:
    check_property_name(name, side.entity)
    for entry in list_all(session, side):
        if entry["name"] == name:
            return entry
    raise NotFoundError(f"There is no {side.entity} property {name!r}.")


def add(
    session: Session, side: Side, name: str, type_: PropertyType, details: Mapping[str, Any]
) -> None:
    """`details` are Recombee's `role` and `metadata`, which are kept for the caller to read back."""
    check_property_name(name, side.entity)
    if side is not ITEMS and type_ in ("image", "imageList"):
        raise InvalidInputError(f"Only items can have images. Make {name!r} a string instead.")
    with session.writing():
        if name in session.config.types[side.entity]:
            raise ConflictError(f"The {side.entity} property {name!r} exists.")
        if "role" in details:
            _check_role(session, side, details["role"]["name"])
        declare(session, side, {name: type_}, details)


def _check_role(session: Session, side: Side, role: str) -> None:
    if role not in _ROLES:
        raise NotFoundError(f"There is no role {role!r}. Choose from: {', '.join(_ROLES)}.")
    for other in list_all(session, side):
        if other.get("role", {}).get("name") == role:
            raise ConflictError(f"The property {other['name']!r} already has the role {role!r}.")


def declare(
    session: Session, side: Side, types: Mapping[str, PropertyType], details: Mapping[str, Any] = {}
) -> None:
    """Call it while writing. Properties that exist with the same type stay as they are."""
    known = session.config.types[side.entity]
    for name, type_ in types.items():
        if known.get(name, type_) != type_:
            raise ConflictError(f"The property {name!r} has the type {known[name]}, not {type_}.")
    if len(known.keys() | types.keys()) > MAX_PROPERTIES:
        raise InvalidInputError(f"{side.plural.title()} may have {MAX_PROPERTIES:,} properties.")
    for name in types.keys() - known.keys():
        names = {"dataset": session.key, "entity": side.entity, "name": name}
        session.execute(insert(properties).values(type=types[name], details=dict(details), **names))
        session.mark_changed("config")


def remove(session: Session, side: Side, name: str) -> None:
    with session.writing():
        describe(session, side, name)
        keys = session.execute(_holders(session, side, name)).scalars().all()
        entities.write_to_all(session, side, keys, {name: None})
        _undeclare(session, side, name)


def remove_if_unused(session: Session, side: Side, name: str) -> None:
    """Call it while writing."""
    if session.execute(_holders(session, side, name).limit(1)).first() is None:
        _undeclare(session, side, name)


def _holders(session: Session, side: Side, name: str) -> Select[int]:
    table, quoted = side.table, f'"{name}":'
    mentions = (
        column.contains(quoted, autoescape=True) for column in table.c["properties", "pending"]
    )
    return select(table.c.key).where(table.c.dataset == session.key, or_(*mentions))


def _undeclare(session: Session, side: Side, name: str) -> None:
    session.execute(delete(properties).where(*_own(session, side), properties.c.name == name))
    if side is ITEMS:
        vectors = image_vectors.c.dataset == session.key, image_vectors.c.property == name
        session.execute(delete(image_vectors).where(*vectors))
    session.mark_changed("config")
