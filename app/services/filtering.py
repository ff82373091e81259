"""Listing, changing and deleting the items or users that a ReQL filter selects."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from app.errors import NotFoundError
from app.services import entities
from app.services.catalogue import Catalogue
from app.services.entities import ITEMS, USERS, Side
from app.services.service import Session
from recengine import reql
from recengine.arrays import Array
from recengine.errors import InvalidInputError


def context_of(
    session: Session, items: Catalogue, item: str | None = None, user: str | None = None
) -> reql.Context:
    def fetch(id_: str) -> Mapping[str, Any] | None:
        key = entities.find(session, USERS, id_)
        return None if key is None else entities.values_of(session, USERS, key)

    return reql.Context(
        items.table, reql.UserLookup(session.config.types["user"], fetch), item, user
    )


def _matching(session: Session, catalogue: Catalogue, filter_: str | None) -> Array:
    """The keys, in the order of their ids."""
    keys = catalogue.keys_by_id
    if filter_ is not None:
        items = catalogue if catalogue.side is ITEMS else Catalogue.current(session, ITEMS)
        keys = keys[reql.parse(filter_).mask(catalogue.table, context_of(session, items))[keys]]
    return keys


def property_values(
    catalogue: Catalogue, keys: Array, included: Sequence[str] | None
) -> list[dict[str, Any]]:
    columns = catalogue.properties.columns
    names = (
        list(columns) if included is None else [n for n in included if n != catalogue.side.id_name]
    )
    for name in names:
        if name not in columns:
            raise InvalidInputError(
                f"includedProperties names {name!r}, which is no {catalogue.side.entity} property."
            )
    values = [columns[name].take(keys).to_pylist() for name in names]
    rows = zip(*values, strict=True) if names else [()] * len(keys)
    return [dict(zip(names, row, strict=True)) for row in rows]


def list_matching(
    session: Session, side: Side, filter_: str | None, page: slice
) -> tuple[Catalogue, Array]:
    catalogue = Catalogue.current(session, side)
    try:
        keys = _matching(session, catalogue, filter_ or None)
    except reql.UnknownPropertyError as error:
        raise NotFoundError(str(error)) from None
    return catalogue, np.ascontiguousarray(keys[page])


@contextmanager
def _changing_items(session: Session) -> Iterator[Catalogue]:
    """A transaction, which must be the outermost one, and the items as it finds them."""
    known = Catalogue.current(session, ITEMS)
    with session.writing():
        # Not `current`: that would remember it under a revision that is not committed yet.
        yield Catalogue.load(session, ITEMS, known)


def update_matching(session: Session, filter_: str, values: Mapping[str, Any]) -> list[str]:
    with _changing_items(session) as catalogue:
        changes = entities.check_values(session, ITEMS, values)
        keys = _matching(session, catalogue, filter_)
        entities.write_to_all(session, ITEMS, keys.tolist(), changes)
    return catalogue.ids.at(keys)


def delete_matching(session: Session, filter_: str) -> list[str]:
    with _changing_items(session) as catalogue:
        keys = _matching(session, catalogue, filter_)
        entities.remove(session, ITEMS, keys.tolist())
    return catalogue.ids.at(keys)
