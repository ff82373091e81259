"""The functions that need nothing but their arguments. Null in gives null out."""

from collections.abc import Callable, Container
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from recengine.arrays import Array
from recengine.reql import conversions, geography, limits, operators, sets, strings
from recengine.reql.columns import (
    Column,
    Lists,
    Scalars,
    any_null,
    concatenate,
    from_list,
    is_null,
    take_or_null,
    with_nulls,
)
from recengine.reql.conversions import as_collection, as_numbers, as_texts, cast
from recengine.reql.errors import ReqlError
from recengine.reql.types import BOOLEAN, DOUBLE, INT, NULL, STRING, common_type


class Function(NamedTuple):
    apply: Callable[..., Column]
    counts: Container[int]
    usage: str


def fold(operator: str, collection: Column) -> Column:
    """`reduce`: from left to right, a set in rising order. Empty gives null."""
    arrays = sets.in_order(as_collection(collection))
    nothing = arrays.elements.take(np.zeros(0, np.intp))
    type_ = operators.combine(operator, nothing, nothing).type
    rows = np.flatnonzero(arrays.lengths)
    starts = arrays.starts
    totals = arrays.elements.take(starts[rows])
    totals = conversions.to_boolean(totals) if type_ == BOOLEAN else cast(totals, type_)
    results, order = [from_list([], type_)], np.zeros(len(arrays), np.intp)
    done, position = 0, 1
    while len(rows):
        limits.check_time()
        goes_on = arrays.lengths[rows] > position
        if not goes_on.all():
            ended = np.flatnonzero(~goes_on)
            results.append(totals.take(ended))
            order[rows[ended]] = done + np.arange(len(ended))
            done += len(ended)
            rows, totals = rows[goes_on], totals.take(np.flatnonzero(goes_on))
        following = arrays.elements.take(starts[rows] + position)
        totals = cast(operators.combine(operator, totals, following), type_)
        position += 1
    return take_or_null(concatenate(results), order, arrays.lengths == 0)


def _size(column: Column) -> Column:
    if column.type in (STRING, NULL):
        return strings.lengths(as_texts(column))
    if not column.type.is_collection:
        raise ReqlError(f"Expected a string, set or array, but found {column.type}.")
    return Scalars(INT, as_collection(column).lengths, None)


def _aggregate(function: np.ufunc, *columns: Column, dtype: type | None = None) -> Scalars:
    """Over several numbers, or over the elements of one collection."""
    if len(columns) > 1 or not isinstance(columns[0], Lists):
        numbers = [as_numbers(column) for column in columns]
        operands = limits.timed(column.values for column in numbers)
        values = reduce(partial(function, dtype=dtype), operands)
        nulls = any_null(len(values), *(column.nulls for column in numbers))
        return Scalars(common_type(*(column.type for column in numbers)), values, nulls)
    lists = as_collection(columns[0])
    elements = as_numbers(lists.elements)
    filled = lists.lengths > 0
    values = np.zeros(len(lists), dtype or elements.values.dtype)
    values[filled] = function.reduceat(elements.values, lists.starts[filled], dtype=dtype)
    return Scalars(elements.type, values, ~filled | lists.any(is_null(elements)))


def _average(*columns: Column) -> Column:
    total = _aggregate(np.add, *columns, dtype=np.float64)
    count = columns[0].lengths if isinstance(columns[0], Lists) else len(columns)
    return Scalars(DOUBLE, total.values / count, total.nulls)


def _on_doubles(function: Callable[..., Array], *columns: Column) -> Scalars:
    numbers = [as_numbers(column) for column in columns]
    values = function(*(column.values.astype(np.float64, copy=False) for column in numbers))
    return Scalars(DOUBLE, values, any_null(len(values), *(column.nulls for column in numbers)))


def _to_whole(function: Callable[[Array], Array], column: Column) -> Column:
    """An int, or null where none is that large."""
    if column.type == INT:
        return column
    whole = _on_doubles(function, column)
    ints = Scalars(INT, whole.values.astype(np.int64), whole.nulls)
    return with_nulls(ints, ~(np.abs(whole.values) < 2.0**63))


def _round_half_away_from_zero(values: Array) -> Array:
    whole = np.trunc(values)
    rounded: Array = whole + np.trunc(2 * (values - whole))
    return rounded


def _logarithm(values: Array, base: Array | None = None) -> Array:
    # A quotient of decimal logarithms is exact for powers of ten, which natural ones are not.
    if base is None:
        logarithms: Array = np.log10(values)
    else:
        logarithms = np.where(base == 2, np.log2(values), np.log10(values) / np.log10(base))
    return logarithms


_SEVERAL = range(1, limits.MAX_TOKENS)

FUNCTIONS = {
    "size": Function(_size, [1], "size(string, set or array)"),
    "min": Function(partial(_aggregate, np.minimum), _SEVERAL, "min(a, b, ...) or min(set)"),
    "max": Function(partial(_aggregate, np.maximum), _SEVERAL, "max(a, b, ...) or max(set)"),
    "avg": Function(_average, _SEVERAL, "avg(a, b, ...) or avg(set)"),
    "round": Function(partial(_to_whole, _round_half_away_from_zero), [1], "round(number)"),
    "floor": Function(partial(_to_whole, np.floor), [1], "floor(number)"),
    "ceil": Function(partial(_to_whole, np.ceil), [1], "ceil(number)"),
    "abs": Function(operators.absolute, [1], "abs(number)"),
    "sqrt": Function(partial(_on_doubles, np.sqrt), [1], "sqrt(number)"),
    "pow": Function(partial(_on_doubles, np.float_power), [2], "pow(base, exponent)"),
    "log": Function(partial(_on_doubles, _logarithm), [1, 2], "log(number) or log(number, base)"),
    "upper": Function(strings.upper, [1], "upper(string)"),
    "lower": Function(strings.lower, [1], "lower(string)"),
    "split": Function(strings.split, [2], "split(string, separator)"),
    "boolean": Function(conversions.to_boolean, [1], "boolean(value)"),
    "number": Function(conversions.to_number, [1], "number(value)"),
    "string": Function(conversions.to_string, [1], "string(value)"),
    "timestamp": Function(conversions.to_timestamp, [1], "timestamp(string or number)"),
    "earth_distance": Function(
        geography.earth_distance,
        [2, 4],
        "earth_distance(lat1, lon1, lat2, lon2) or earth_distance([lat1, lon1], [lat2, lon2])",
    ),
    "geo_radius": Function(geography.circle, [2], "geo_radius([lat, lon], kilometres)"),
    "geo_polygon": Function(geography.polygon, [1], "geo_polygon([[lat, lon], ...])"),
}
