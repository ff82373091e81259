"""Columns of values, the only thing that operators see.

A column has a value for each row, or a single value that stands for every row. Columns are shared
between threads and between expressions, so nothing writes to one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recengine.arrays import Array, offsets_of, select_runs
from recengine.reql import limits
from recengine.reql.types import BOOLEAN, DOUBLE, INT, MIXED, NULL, STRING, TIMESTAMP, Type

_ARROW_TYPES = {
    NULL: pa.bool_(),
    BOOLEAN: pa.bool_(),
    INT: pa.int64(),
    DOUBLE: pa.float64(),
    TIMESTAMP: pa.float64(),
    STRING: pa.large_string(),
    MIXED: pa.large_string(),
}


@dataclass(slots=True, eq=False)
class Scalars:
    """Numbers or booleans. Where `nulls` is true, the entry in `values` means nothing."""

    type: Type
    values: Array
    nulls: Array | None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + len(self)

    def take(self, rows: Array) -> "Scalars":
        return Scalars(self.type, self.values.take(rows), self._take_nulls(rows))

    def to_arrow(self) -> pa.Array:
        """In a form that can be hashed: with one zero and one NaN."""
        values = self.values
        if values.dtype.kind == "f":
            values = np.where(np.isnan(values), np.nan, values + 0.0)
        return pa.array(values, mask=self.nulls)

    def to_list(self) -> list[Any]:
        _check_python_values(len(self))
        values: list[Any] = self.to_arrow().to_pylist()
        return values

    def _take_nulls(self, rows: Array) -> Array | None:
        return None if self.nulls is None else self.nulls.take(rows)


@dataclass(slots=True, eq=False)
class Texts(Scalars):
    """Strings, as positions in `words`, so that work on a repeated string is done once.

    `words` has no nulls, but may have repeats and unused entries.
    """

    words: pa.Array

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + len(self) + int(self.words.get_total_buffer_size())

    def take(self, rows: Array) -> "Texts":
        return Texts(self.type, self.values.take(rows), self._take_nulls(rows), self.words)

    def to_arrow(self) -> pa.Array:
        limits.check_text(self.byte_lengths().sum())
        return self.words.take(pa.array(self.values, mask=self.nulls))

    def byte_lengths(self) -> Array:
        lengths: Array = pc.binary_length(self.words).to_numpy().take(self.values)
        return lengths

    def trimmed(self) -> "Texts":
        """With no more words than rows."""
        if len(self.words) <= len(self):
            return self
        used, positions = np.unique(self.values, return_inverse=True)
        return Texts(self.type, positions, self.nulls, self.words.take(used))

    def map_words(self, function: Callable[[pa.Array], pa.Array], type_: Type) -> "Column":
        """A function that gives strings must give no nulls."""
        texts = self.trimmed()
        words = function(texts.words)
        if type_ in (STRING, MIXED):
            return Texts(type_, texts.values, self.nulls, words)
        return with_nulls(from_arrow(words, type_).take(texts.values), self.nulls)

    def test_words(self, test: Callable[[pa.Array], pa.Array]) -> Array:
        """Whether each string passes. A null does not."""
        texts = self.trimmed()
        passed = test(texts.words).to_numpy(zero_copy_only=False)
        return except_nulls(passed.take(texts.values), self.nulls)


@dataclass(slots=True, eq=False)
class Lists:
    """Sets, arrays or regions, laid end to end. `owners` has each element's row, in rising order.

    A list is never null, only empty. A set's elements are distinct, in no particular order.
    """

    type: Type
    lengths: Array
    owners: Array
    elements: "Column"

    @classmethod
    def of(cls, kind: str, lengths: Array, elements: "Column") -> Self:
        owners = np.repeat(np.arange(len(lengths)), lengths)
        return cls(Type(kind, elements.type), lengths, owners, elements)

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def nbytes(self) -> int:
        return self.lengths.nbytes + self.owners.nbytes + self.elements.nbytes

    @property
    def starts(self) -> Array:
        return offsets_of(self.lengths)[:-1]

    def take(self, rows: Array) -> "Lists":
        lengths = self.lengths.take(rows)
        limits.check_elements(lengths.sum())
        _, positions = select_runs(offsets_of(self.lengths), rows)
        return Lists.of(self.type.kind, lengths, self.elements.take(positions))

    def holding(self, elements: "Column", kind: str) -> "Lists":
        """Lists of the same lengths, with other elements."""
        elements = broadcast(elements, len(self.owners))
        return Lists(Type(kind, elements.type), self.lengths, self.owners, elements)

    def keep(self, chosen: Array) -> "Lists":
        """With only the elements that `chosen` marks."""
        positions = np.flatnonzero(chosen)
        owners = self.owners.take(positions)
        lengths = np.bincount(owners, minlength=len(self))
        return Lists(self.type, lengths, owners, self.elements.take(positions))

    def any(self, marked: Array) -> Array:
        """Whether each row has an element that is marked."""
        found = np.zeros(len(self), bool)
        found[self.owners.take(np.flatnonzero(marked))] = True
        return found

    def to_list(self) -> list[Any]:
        _check_python_values(len(self))
        elements = self.elements.to_list()
        rows = [elements[start:end] for start, end in pairwise(offsets_of(self.lengths).tolist())]
        return [sorted(row, key=_set_order) for row in rows] if self.type.kind == "set" else rows


Column: TypeAlias = Scalars | Lists


def booleans(values: Array) -> Scalars:
    return Scalars(BOOLEAN, values, None)


def from_arrow(array: pa.Array, type_: Type) -> Column:
    """Repeats in a set are left for the caller to remove."""
    if type_.element:
        lengths = pc.list_value_length(array).fill_null(0).to_numpy().astype(np.int64)
        return Lists.of(type_.kind, lengths, from_arrow(array.flatten(), type_.element))
    if array.type != _ARROW_TYPES[type_]:
        array = array.cast(_ARROW_TYPES[type_])
    nulls = None
    if array.null_count:
        nulls = array.is_null().to_numpy(zero_copy_only=False)
        array = array.fill_null(pa.scalar(0).cast(array.type))
    if type_ in (STRING, MIXED):
        encoded = array.dictionary_encode()
        return Texts(type_, encoded.indices.to_numpy().astype(np.intp), nulls, encoded.dictionary)
    return Scalars(type_, array.to_numpy(zero_copy_only=False), nulls)


def from_list(values: Sequence[Any], type_: Type) -> Column:
    if type_.element:
        lengths = np.array([len(row or ()) for row in values], np.int64)
        elements = list(chain.from_iterable(row or () for row in values))
        return Lists.of(type_.kind, lengths, from_list(elements, type_.element))
    return from_arrow(pa.array(values, _ARROW_TYPES[type_]), type_)


def per_row(function: Callable[..., Any], type_: Type, *columns: Column) -> Column:
    """Calls Python for each row, for the rare operations that Arrow lacks. Null gives null."""
    size = size_of(*columns)
    rows = zip(*(broadcast(column, size).to_list() for column in columns), strict=True)
    results = [None if None in row else function(*row) for row in limits.timed(rows)]
    return from_list(results, type_)


def size_of(*columns: Column | Array) -> int:
    """The number of rows that an operation on these gives."""
    return next((len(column) for column in columns if len(column) != 1), 1)


def spread(values: Array, size: int) -> Array:
    return values if len(values) == size else np.full(size, values[0])


def broadcast(column: Column, size: int) -> Column:
    return column if len(column) == size else column.take(np.zeros(size, np.intp))


def concatenate(columns: Sequence[Column]) -> Column:
    """Columns of one type, end to end."""
    limits.check_elements(sum(map(len, columns)))
    type_ = columns[0].type
    if lists := [column for column in columns if isinstance(column, Lists)]:
        elements = concatenate([part.elements for part in lists])
        return Lists.of(type_.kind, np.concatenate([part.lengths for part in lists]), elements)
    nulls = np.concatenate([is_null(column) for column in columns])
    if texts := [column.trimmed() for column in columns if isinstance(column, Texts)]:
        limits.check_text(sum(part.words.nbytes for part in texts))
        shifts = offsets_of(np.array([len(part.words) for part in texts]))[:-1]
        values = [part.values + shift for part, shift in zip(texts, shifts, strict=True)]
        words = pa.concat_arrays([part.words for part in texts])
        return Texts(type_, np.concatenate(values), nulls if nulls.any() else None, words)
    values = [column.values for column in columns if isinstance(column, Scalars)]
    return Scalars(type_, np.concatenate(values), nulls if nulls.any() else None)


def take_or_null(column: Column, rows: Array, missing: Array) -> Column:
    """These rows; null where `missing`, whatever `rows` holds there."""
    if len(column) == 0:
        column = from_list([None], column.type)
    return with_nulls(column.take(np.where(missing, 0, rows)), missing)


def is_null(column: Column) -> Array:
    if isinstance(column, Lists):
        empty: Array = column.lengths == 0
        return empty
    return np.zeros(len(column), bool) if column.nulls is None else column.nulls


def any_null(size: int, *nulls: Array | None) -> Array | None:
    found = None
    for marks in nulls:
        if marks is not None and marks.any():
            found = spread(marks, size) if found is None else found | spread(marks, size)
    return found


def except_nulls(values: Array, *nulls: Array | None) -> Array:
    missing = any_null(len(values), *nulls)
    return values if missing is None else values & ~missing


def with_nulls(column: Column, *nulls: Array | None) -> Column:
    missing = any_null(len(column), *nulls)
    if missing is None:
        return column
    if isinstance(column, Lists):
        return column.keep(~missing.take(column.owners))
    missing = any_null(len(column), missing, column.nulls)
    if isinstance(column, Texts):
        return Texts(column.type, column.values, missing, column.words)
    return Scalars(column.type, column.values, missing)


def _set_order(value: Any) -> tuple[int, Any]:
    """Rising, then NaN, then null, as Arrow sorts."""
    if value is None or value != value:
        return (2 if value is None else 1), 0
    return 0, repr(value) if isinstance(value, list) else value


def _check_python_values(count: int) -> None:
    limits.check(count, limits.MAX_PYTHON_VALUES, "values for an operation that works row by row")
