"""Turning a stream of tables into the bytes of a CSV or Parquet file, a piece at a time."""

import codecs
import io
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Literal, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from recengine.data.properties import PropertyType
from recengine.spreadsheets import escaped

Format: TypeAlias = Literal["csv", "parquet"]
Escape: TypeAlias = Literal["formulas", "all", "none"]

MEDIA_TYPES: dict[Format, str] = {
    "csv": "text/csv; charset=utf-8",
    "parquet": "application/vnd.apache.parquet",
}

_TYPES_KEY = b"recengine.types"
_TYPES = TypeAdapter(dict[str, PropertyType])


def with_types(table: pa.Table, types: Mapping[str, PropertyType]) -> pa.Table:
    """Parquet alone cannot tell an image's URL from text."""
    return table.replace_schema_metadata({_TYPES_KEY: to_json(types)})


def exported_types(path: Path) -> dict[str, PropertyType]:
    """The types that `with_types` left in this file; none, if it is any other file."""
    try:
        metadata = pyarrow.parquet.read_schema(path).metadata or {}
        return _TYPES.validate_json(metadata.get(_TYPES_KEY, b"{}"))
    except (pa.ArrowException, OSError, ValidationError):
        return {}


def encoded(tables: Iterable[pa.Table], file_format: Format, escape: Escape) -> Iterator[bytes]:
    """There must be at least one table, and all must have the same columns."""
    rest = iter(tables)
    first = next(rest)
    if file_format == "parquet":
        yield from _parquet(first.schema, chain([first], rest))
        return
    names = _marked(pa.array(first.column_names), escape).to_pylist()
    yield codecs.BOM_UTF8  # without which Excel takes the file for its own code page
    for number, table in enumerate(chain([first], rest)):
        columns = [_as_cells(column.combine_chunks(), escape) for column in table.columns]
        text = io.BytesIO()
        options = pyarrow.csv.WriteOptions(include_header=number == 0)
        pyarrow.csv.write_csv(pa.table(columns, names), text, options)
        yield text.getvalue()


class _Pipe(io.RawIOBase):
    """Hands over what was written, and goes on counting: Parquet's footer is full of positions."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        self._position = 0

    def writable(self) -> bool:
        return True

    def write(self, piece: bytes) -> int:  # type: ignore[override]
        self._pieces.append(bytes(piece))
        self._position += len(piece)
        return len(piece)

    def tell(self) -> int:
        return self._position

    def take(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def _parquet(schema: pa.Schema, tables: Iterable[pa.Table]) -> Iterator[bytes]:
    pipe = _Pipe()
    with pyarrow.parquet.ParquetWriter(pipe, schema) as writer:
        for table in tables:
            writer.write_table(table)
            yield pipe.take()
    yield pipe.take()


def _marked(texts: pa.Array, escape: Escape) -> pa.Array:
    return texts if escape == "none" else escaped(texts, everything=escape == "all")


def _as_cells(column: pa.Array, escape: Escape) -> pa.Array:
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return _marked(column, escape)
    if pa.types.is_floating(column.type):  # 4 would come back as an int
        numbers = column.dictionary_encode()
        texts = numbers.dictionary.cast(pa.string())
        return pc.replace_substring_regex(texts, r"^(-?\d+)$", r"\1.0").take(numbers.indices)
    if pa.types.is_timestamp(column.type):  # Arrow is many times slower to write a zone itself
        return pc.binary_join_element_wise(
            column.cast(pa.timestamp("us")).cast(pa.string()), "Z", ""
        )
    if not pa.types.is_list(column.type):
        return column
    if pa.types.is_floating(column.type.value_type):
        numbers = pc.binary_join(column.cast(pa.list_(pa.string())), ",")
        return pc.binary_join_element_wise("[", numbers, "]", "")
    arrays = [None if cell is None else to_json(cell) for cell in column.to_pylist()]
    return pa.array(arrays, pa.string())
