"""From one type to another: implicitly, by ReQL's conversion functions, and to JSON.

A mixed value is held as text: a string follows a double quote, and anything else is JSON.
"""

import json
import math
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recengine.arrays import Array
from recengine.reql import sets
from recengine.reql.columns import (
    Column,
    Lists,
    Scalars,
    Texts,
    broadcast,
    except_nulls,
    from_arrow,
    from_list,
    per_row,
)
from recengine.reql.errors import ReqlError
from recengine.reql.types import (
    BOOLEAN,
    DOUBLE,
    INT,
    MIXED,
    NULL,
    NUMBERS,
    REGIONS,
    STRING,
    TIMESTAMP,
    Type,
)

NUMBER_PATTERN = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"

_FALSE_WORDS = {STRING: pa.array([""]), MIXED: pa.array(['"', "0", "false", "NaN"])}


def cast(column: Column, type_: Type) -> Column:
    """To a type that `common_type` found for it."""
    if column.type == type_:
        return column
    if column.type == NULL:
        return broadcast(from_list([None], type_), len(column))
    if isinstance(column, Lists):
        assert type_.element
        lists = column.holding(cast(column.elements, type_.element), type_.kind)
        return sets.to_set(lists) if type_.kind == "set" else lists
    if isinstance(column, Texts):
        return column.map_words(lambda words: pc.utf8_replace_slice(words, 0, 0, '"'), MIXED)
    if type_ == MIXED:
        return per_row(_scalar_text, MIXED, column)
    return Scalars(type_, column.values.astype(np.float64, copy=False), column.nulls)


def as_numbers(column: Column) -> Scalars:
    column = cast(column, INT) if column.type == NULL else column
    if isinstance(column, Lists) or column.type not in NUMBERS:
        raise ReqlError(f"Expected a number, but found {column.type}.")
    return column


def as_ints(column: Column) -> Scalars:
    if column.type not in (INT, NULL):
        raise ReqlError(f"Expected an int, but found {column.type}.")
    return as_numbers(column)


def as_floats(column: Column) -> Array:
    """NaN stands for null."""
    numbers = as_numbers(column)
    values = numbers.values.astype(np.float64, copy=False)
    return values if numbers.nulls is None else np.where(numbers.nulls, np.nan, values)


def as_texts(column: Column) -> Texts:
    column = cast(column, STRING) if column.type == NULL else column
    if not isinstance(column, Texts) or column.type != STRING:
        raise ReqlError(f"Expected a string, but found {column.type}.")
    return column


def as_collection(column: Column) -> Lists:
    column = cast(column, Type("array", NULL)) if column.type == NULL else column
    if not isinstance(column, Lists) or not column.type.is_collection:
        raise ReqlError(f"Expected a set or an array, but found {column.type}.")
    return column


def truth(column: Column) -> Array:
    """Null, false, zero, NaN and anything empty are false."""
    if isinstance(column, Lists):
        return column.lengths.astype(bool)
    if isinstance(column, Texts):
        false_words = _FALSE_WORDS[column.type]
        return column.test_words(lambda words: pc.invert(pc.is_in(words, false_words)))
    values = column.values
    if values.dtype != bool:
        values = (values > 0) | (values < 0)
    return except_nulls(values, column.nulls)


def to_boolean(column: Column) -> Column:
    return Scalars(BOOLEAN, truth(column), None if isinstance(column, Lists) else column.nulls)


def to_number(column: Column) -> Column:
    if isinstance(column, Texts):
        return as_texts(to_string(column)).map_words(_parse_numbers, DOUBLE)
    if isinstance(column, Scalars) and column.type == BOOLEAN:
        return Scalars(INT, column.values.astype(np.int64), column.nulls)
    return cast(column, DOUBLE) if column.type == TIMESTAMP else as_numbers(column)


def to_string(column: Column) -> Column:
    if isinstance(column, Lists):
        type_ = as_collection(column).type
        return per_row(
            lambda row: json.dumps(_to_json(row, type_), ensure_ascii=False), STRING, column
        )
    if isinstance(column, Texts) and column.type == MIXED:
        return column.map_words(lambda words: pc.replace_substring_regex(words, '^"', ""), STRING)
    if column.type in (STRING, NULL):
        return as_texts(column)
    if column.type in (INT, BOOLEAN):
        return from_arrow(column.to_arrow(), STRING)
    return per_row(_iso_text if column.type == TIMESTAMP else _scalar_text, STRING, column)


def to_timestamp(column: Column) -> Column:
    if column.type == STRING:
        return per_row(parse_timestamp, TIMESTAMP, column)
    return cast(as_numbers(column), TIMESTAMP)


def parse_timestamp(text: str) -> float | None:
    """Epoch seconds of ISO 8601 text, which is in UTC unless it says otherwise."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def to_json(column: Column) -> list[Any]:
    if column.type in REGIONS:
        raise ReqlError("A region is not a value. Test a point with `[lat, lon] in region`.")
    return [_to_json(value, column.type) for value in column.to_list()]


def _to_json(value: Any, type_: Type) -> Any:
    if type_.element:
        return [_to_json(element, type_.element) for element in value]
    if type_ == MIXED and value is not None:
        value = value[1:] if value.startswith('"') else json.loads(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _parse_numbers(words: pa.Array) -> pa.Array:
    words = pc.ascii_trim_whitespace(words)
    valid = pc.match_substring_regex(words, f"^[+-]?{NUMBER_PATTERN}$")
    return pc.if_else(valid, words, None).cast(pa.float64())


def _scalar_text(value: float | bool) -> str:
    whole = isinstance(value, float) and value.is_integer() and abs(value) <= 2**63
    return json.dumps(int(value) if whole else value)


def _iso_text(seconds: float) -> str | None:
    try:
        return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")
    except (ValueError, OverflowError, OSError):
        return None
