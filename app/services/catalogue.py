"""A dataset's items or users in memory, as columns, kept up to date by their change counter."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import from_json

from app.services.entities import Side
from app.services.service import Session, State
from recengine.arrays import Array
from recengine.data.properties import Properties, PropertyType
from recengine.data.vocabulary import Vocabulary
from recengine.reql import Table

_ROWS = pa.schema(
    {"key": pa.int32(), "id": pa.string(), "properties": pa.large_string(), "revision": pa.int64()}
)
_PARSED_AT_ONCE = 20_000
_BYTES_A_ROW = 150  # mostly its id as a Python string, and in a dictionary


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Row k is the entity with key k. A row that is not `alive` has the id "" and no values."""

    side: Side
    state: State
    ids: Vocabulary
    alive: Array
    revisions: Array
    properties: Properties

    def __len__(self) -> int:
        return len(self.alive)

    @property
    def nbytes(self) -> int:
        return self._column_bytes + self.table.cache.nbytes

    @cached_property
    def _column_bytes(self) -> int:
        """With the forms that lookups and ReQL will make of them."""
        columns = self.ids.ids, *self.properties.columns.values()
        return int(2 * sum(column.nbytes for column in columns) + _BYTES_A_ROW * len(self))

    @cached_property
    def table(self) -> Table:
        return Table(self.side.id_name, self.ids, self.properties)

    @cached_property
    def keys_by_id(self) -> Array:
        """The keys of those alive, in the order of their ids."""
        order: Array = pc.sort_indices(self.ids.ids).to_numpy().astype(np.int32)
        return order[self.alive[order]]

    @classmethod
    def current(cls, session: Session, side: Side) -> Self:
        """Never call this while writing: other requests would see what may be rolled back."""
        catalogue: Self = session.service.memory.get(
            (side.plural, session.key),
            lambda known: known._reflects(session),
            lambda known: cls.load(session, side, known),
            lambda known: [known],
        )
        return catalogue

    def _reflects(self, session: Session) -> bool:
        return _revision(self.state, self.side) >= _revision(session.state, self.side) and (
            self.state.config_revision >= session.state.config_revision
            or self.properties.types == session.config.types[self.side.entity]
        )

    @classmethod
    def load(
        cls, session: Session, side: Side, known: Self | None = None, with_properties: bool = True
    ) -> Self:
        """Reads only the rows that changed since `known`, unless an import or a type did."""
        with session.snapshot():
            state = session.state
            types = session.config.types[side.entity] if with_properties else {}
            if known is None or (known.state.published_import, known.properties.types) != (
                state.published_import,
                types,
            ):
                nothing = np.zeros(0, bool), np.zeros(0, np.int64), Properties.from_rows(types, [])
                known, since = cls(side, state, Vocabulary([]), *nothing), ""
            else:
                since = f" AND revision > {_revision(known.state, side)}"
            rows = session.service.database.dialect.read_table(
                session.connection,
                f"SELECT key, id, {'' if types else 'NULL AS'} properties, revision "
                f"FROM {side.table.name} "
                f"WHERE dataset = {state.key} AND source <= {state.published_import}{since}",
                _ROWS,
            )
        return known._with_rows(rows, state)

    def _with_rows(self, rows: pa.Table, state: State) -> Self:
        keys = rows["key"].to_numpy()
        size = max(len(self), int(keys.max(initial=-1)) + 1)
        sources = np.r_[np.arange(len(self)), np.full(size - len(self), -1)]
        sources[keys] = len(self) + np.arange(len(keys))
        taken = pa.array(sources, mask=sources < 0)

        def patched(old: pa.Array, new: list[pa.Array]) -> pa.Array:
            return pa.concat_arrays([old, *(part.cast(old.type) for part in new)]).take(taken)

        ids = patched(self.ids.ids, rows["id"].chunks).fill_null("")
        revisions = np.pad(self.revisions, (0, size - len(self)))
        revisions[keys] = rows["revision"].to_numpy()
        types = self.properties.types
        parts = _parsed(rows["properties"], types)
        columns = {
            name: patched(column, [part.columns[name] for part in parts])
            for name, column in self.properties.columns.items()
        }
        vocabulary = self.ids if ids.equals(self.ids.ids) else Vocabulary(ids)
        alive = pc.not_equal(ids, "").to_numpy(zero_copy_only=False)
        return type(self)(
            self.side, state, vocabulary, alive, revisions, Properties(size, types, columns)
        )


def _revision(state: State, side: Side) -> int:
    return state.items_revision if side.entity == "item" else state.users_revision


def _parsed(documents: pa.ChunkedArray, types: Mapping[str, PropertyType]) -> list[Properties]:
    starts = range(0, len(documents) if types else 0, _PARSED_AT_ONCE)
    texts = (",".join(documents[start : start + _PARSED_AT_ONCE].to_pylist()) for start in starts)
    return [Properties.from_rows(types, from_json(f"[{text}]")) for text in texts]
