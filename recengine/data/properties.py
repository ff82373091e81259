"""Typed properties of items or users, as columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias

import pyarrow as pa

from recengine.arrays import Array

PropertyType: TypeAlias = Literal[
    "int", "double", "boolean", "timestamp", "string", "set", "image", "imageList", "vector"
]

ARROW_TYPES: dict[PropertyType, pa.DataType] = {
    "int": pa.int64(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "timestamp": pa.float64(),  # epoch seconds
    "string": pa.string(),
    "set": pa.list_(pa.string()),
    "image": pa.string(),  # a URL
    "imageList": pa.list_(pa.string()),
    "vector": pa.list_(pa.float32()),
}


@dataclass(frozen=True, eq=False)
class Properties:
    """Each column has `size` rows, one for each item or user. An unset value is null."""

    size: int
    types: dict[str, PropertyType]
    columns: dict[str, pa.Array]

    @classmethod
    def empty(cls, size: int = 0) -> Self:
        return cls(size, {}, {})

    @classmethod
    def from_rows(
        cls, types: Mapping[str, PropertyType], rows: Sequence[Mapping[str, Any]]
    ) -> Self:
        """From values that fit their types. Names that `types` lacks are left out."""
        columns = {
            name: pa.array([row.get(name) for row in rows], ARROW_TYPES[type_])
            for name, type_ in types.items()
        }
        return cls(len(rows), dict(types), columns)

    def __len__(self) -> int:
        return self.size

    def take(self, rows: Array) -> Self:
        """These rows, in this order; -1 gives a row of nulls."""
        positions = pa.array(rows, mask=rows < 0)
        columns = {name: column.take(positions) for name, column in self.columns.items()}
        return type(self)(len(rows), self.types, columns)

    def to_rows(self) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = pa.table(self.columns).to_pylist()
        return rows or [{} for _ in range(self.size)]

    def to_content(self) -> dict[str, Any]:
        columns = [self.columns[name] for name in self.types]
        return {"size": self.size, "types": list(self.types.items()), "columns": columns}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        types = dict(content["types"])
        return cls(content["size"], types, dict(zip(types, content["columns"], strict=True)))
