"""What expressions are evaluated over: a table of rows, and the request's context."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from recengine.arrays import Array
from recengine.data.properties import Properties, PropertyType
from recengine.data.vocabulary import Vocabulary
from recengine.errors import suggestion
from recengine.reql import sets
from recengine.reql.cache import Cache
from recengine.reql.columns import (
    Column,
    Lists,
    Texts,
    from_arrow,
    from_list,
    is_null,
    take_or_null,
)
from recengine.reql.errors import UnknownPropertyError, quote
from recengine.reql.types import PROPERTY_TYPES, STRING, Type

_MOST_SINGLE_LOOKUPS = 1000


class Table:
    """Items or users that never change, and a cache of the results that depend on them alone.

    `id_name` is "itemId" or "userId". Threads may share a table.
    """

    def __init__(
        self, id_name: str, ids: Vocabulary, properties: Properties, cache_bytes: int = 2**26
    ) -> None:
        self.id_name = id_name
        self.ids = ids
        self.properties = properties
        self.cache: Cache[Any] = Cache(cache_bytes)
        # At most one for each property, and dear to make again, so these are never evicted.
        self._columns: dict[str, Column] = {}

    def __len__(self) -> int:
        return len(self.ids)

    def column(self, name: str) -> Column:
        if name not in self._columns:
            if name == self.id_name:
                self._columns[name] = Texts(STRING, np.arange(len(self)), None, self.ids.ids)
            else:
                type_ = _type_of(name, self.id_name, self.properties.types)
                self._columns[name] = _distinct(from_arrow(self.properties.columns[name], type_))
        return self._columns[name]

    def cells(self, name: str, rows: Array) -> Column:
        """Part of a column, at a cost that depends only on `rows`. Row -1 is null."""
        type_ = _type_of(name, self.id_name, self.properties.types)
        whole = self.ids.ids if name == self.id_name else self.properties.columns[name]
        return _distinct(from_arrow(whole.take(pa.array(rows, mask=rows < 0)), type_))

    def look_up(self, name: str, ids: Texts) -> Column:
        """A property of the rows with these ids; null for an unknown id."""
        ids = ids.trimmed()
        if len(ids.words) <= _MOST_SINGLE_LOOKUPS:
            found = self.cells(name, self.ids.find(ids.words.to_pylist()))
            return take_or_null(found, ids.values, is_null(ids))
        rows = self.ids.find_all(Vocabulary(ids.words)).take(ids.values)
        return take_or_null(self.column(name), rows, (rows < 0) | is_null(ids))

    def value(self, name: str, id_: str | None) -> Column:
        """One row's property. An id that the table lacks has no values, but is still itself."""
        if name == self.id_name:
            return from_list([id_], STRING)
        return self.cells(name, np.array([-1]) if id_ is None else self.ids.find([id_]))


@dataclass(frozen=True)
class UserLookup:
    """Stands in for a table of all users. `fetch` gives one user's values, or None if unknown."""

    types: Mapping[str, PropertyType]
    fetch: Callable[[str], Mapping[str, Any] | None]


@dataclass(eq=False)
class Context:
    """One request. Without `item` or `user`, its properties are null.

    A `UserLookup` is asked at most once, and only if an expression reads a user's property.
    """

    items: Table
    users: Table | UserLookup | None = None
    item: str | None = None
    user: str | None = None
    now: float = field(default_factory=time.time)
    _user_values: Mapping[str, Any] | None = field(default=None, init=False, repr=False)

    def user_value(self, name: str) -> Column:
        if isinstance(self.users, Table):
            return self.users.value(name, self.user)
        type_ = _type_of(name, "userId", self.users.types if self.users else {})
        if name == "userId":
            return from_list([self.user], STRING)
        if self._user_values is None:
            fetched = self.users.fetch(self.user) if self.users and self.user is not None else None
            self._user_values = fetched or {}
        return _distinct(from_list([self._user_values.get(name)], type_))


def _type_of(name: str, id_name: str, types: Mapping[str, PropertyType]) -> Type:
    if name == id_name:
        return STRING
    if name not in types:
        hint = (
            suggestion(name, [id_name, *types])
            or ' Declare it, or write a string in "double" quotes.'
        )
        raise UnknownPropertyError(
            f"Unknown {id_name.removesuffix('Id')} property {quote(name)}.{hint}"
        )
    return PROPERTY_TYPES[types[name]]


def _distinct(column: Column) -> Column:
    return (
        sets.to_set(column) if isinstance(column, Lists) and column.type.kind == "set" else column
    )
