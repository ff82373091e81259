"""What each operator means for each type of operand."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from recengine.arrays import Array, offsets_of
from recengine.reql import geography, limits, sets, strings
from recengine.reql.columns import (
    Column,
    Lists,
    Scalars,
    Texts,
    any_null,
    booleans,
    concatenate,
    except_nulls,
    is_null,
    size_of,
    spread,
    take_or_null,
    with_nulls,
)
from recengine.reql.conversions import as_collection, as_ints, as_numbers, as_texts, cast, truth
from recengine.reql.errors import ReqlError
from recengine.reql.types import (
    DOUBLE,
    INT,
    NULL,
    NUMBERS,
    REGIONS,
    STRING,
    TIMESTAMP,
    Type,
    common_type,
    comparable_type,
)

_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "%": np.fmod}
_SET_ALGEBRA = {
    "+": sets.union,
    "-": sets.difference,
    "&": sets.intersection,
    "/": sets.symmetric_difference,
}
_COMPARISONS = {
    "==": (np.equal, pc.equal),
    "<": (np.less, pc.less),
    "<=": (np.less_equal, pc.less_equal),
    ">": (np.greater, pc.greater),
    ">=": (np.greater_equal, pc.greater_equal),
}
_NEGATIONS = {"!=": "==", "not in": "in"}
_SMALLEST_INT = -(2**63)

COMBINING_OPERATORS = ("+", "-", "*", "/", "%", "&", "and", "or")


def combine(operator: str, left: Column, right: Column) -> Column:
    """One of `COMBINING_OPERATORS`."""
    if operator in ("and", "or"):
        return booleans(logic(operator, truth(left), truth(right)))
    types = {left.type, right.type} - {NULL}
    if operator in _ARITHMETIC and types.issubset(NUMBERS):
        if not types:
            return left if len(right) == 1 else right
        return _calculate(operator, as_numbers(left), as_numbers(right))
    if operator == "+" and types == {STRING}:
        return strings.join(as_texts(left), as_texts(right))
    if operator in _SET_ALGEBRA and all(type_.is_collection for type_ in types):
        left, right = as_collection(left), as_collection(right)
        widest = common_type if operator in "+/" else comparable_type
        type_ = widest(left.type, right.type)
        if operator == "+" and type_.kind == "array":
            return sets.chained(_as_lists(left, type_), _as_lists(right, type_))
        type_ = Type("set", type_.element)
        return _SET_ALGEBRA[operator](_as_lists(left, type_), _as_lists(right, type_))
    raise ReqlError(f"Cannot apply {operator} to {left.type} and {right.type}.")


def logic(operator: str, left: Array, right: Array) -> Array:
    # NumPy is many times slower at this when it has to broadcast.
    size = size_of(left, right)
    left, right = spread(left, size), spread(right, size)
    result: Array = left & right if operator == "and" else left | right
    return result


def relate(operator: str, left: Column, right: Column) -> Array:
    """A comparison, `in`, `not in` or `~`. The answer is never null."""
    if operator in _NEGATIONS:
        return ~relate(_NEGATIONS[operator], left, right)
    if operator == "in":
        return _is_in(left, right)
    if operator == "~":
        return strings.matches(as_texts(left), as_texts(right))
    if operator == "==" and NULL in (left.type, right.type):
        return logic("and", is_null(left), is_null(right))
    type_ = comparable_type(left.type, right.type)
    if type_.kind == "set":
        return _compare_sets(operator, _as_lists(left, type_), _as_lists(right, type_))
    if operator != "==" and type_ not in (*NUMBERS, STRING, NULL):
        raise ReqlError(f"Cannot apply {operator} to {left.type} and {right.type}.")
    left, right = sets.as_scalars(cast(left, type_)), sets.as_scalars(cast(right, type_))
    on_numbers, on_strings = _COMPARISONS[operator]
    if isinstance(left, Texts) and isinstance(right, Texts):
        holds = strings.compare(on_strings, left, right)
    else:
        holds = except_nulls(on_numbers(left.values, right.values), left.nulls, right.nulls)
    if operator == "==" and left.nulls is not None and right.nulls is not None:
        return logic("or", holds, logic("and", left.nulls, right.nulls))
    return holds


def negate(column: Column) -> Column:
    return _change_sign(np.negative, column)


def absolute(column: Column) -> Column:
    return _change_sign(np.absolute, column)


def choose(condition: Array, chosen: Column, otherwise: Column) -> Column:
    type_ = common_type(chosen.type, otherwise.type)
    chosen, otherwise = cast(chosen, type_), cast(otherwise, type_)
    if len(condition) == 1:
        return chosen if condition[0] else otherwise
    if type(chosen) is Scalars and type(otherwise) is Scalars:
        nulls = None
        if chosen.nulls is not None or otherwise.nulls is not None:
            nulls = logic("and", condition, is_null(chosen))
            nulls |= logic("and", ~condition, is_null(otherwise))
        return Scalars(type_, np.where(condition, chosen.values, otherwise.values), nulls)
    rows = np.where(condition, np.arange(len(chosen)), len(chosen) + np.arange(len(otherwise)))
    return concatenate([chosen, otherwise]).take(rows)


def collect(kind: str, columns: Sequence[Column]) -> Lists:
    """A set or an array for each row, of that row's value in each column."""
    type_ = common_type(*(column.type for column in columns))
    size = size_of(*columns)
    limits.check_elements(size * len(columns))
    parts = [cast(column, type_) for column in limits.timed(columns)]
    lengths = np.array([len(part) for part in parts])
    positions = offsets_of(lengths)[:-1] + np.outer(np.arange(size), lengths != 1)
    elements = concatenate(parts).take(positions.ravel())
    arrays = Lists.of("array", np.full(size, len(parts)), elements)
    return sets.to_set(arrays) if kind == "set" else arrays


def element_at(column: Column, index: Column) -> Column:
    """Null past either end."""
    index = as_ints(index)
    if column.type == STRING:
        return strings.character(as_texts(column), index)
    arrays = _as_array(column)
    at = np.where(index.values < 0, index.values + arrays.lengths, index.values)
    missing = (at < 0) | (at >= arrays.lengths) | is_null(index)
    return take_or_null(arrays.elements, arrays.starts + at, missing)


def part_of(column: Column, start: Column, stop: Column) -> Column:
    start, stop = as_ints(start), as_ints(stop)
    if column.type == STRING:
        return strings.substring(as_texts(column), start, stop)
    arrays = sets.repeated(_as_array(column), size_of(column, start, stop))
    first, last = (
        np.where(bound < 0, bound + arrays.lengths, bound).take(arrays.owners)
        for bound in (start.values, stop.values)
    )
    at = np.arange(len(arrays.owners)) - arrays.starts.take(arrays.owners)
    return with_nulls(arrays.keep((first <= at) & (at < last)), start.nulls, stop.nulls)


def _calculate(operator: str, left: Scalars, right: Scalars) -> Scalars:
    function = _ARITHMETIC[operator]
    values = function(left.values, right.values)
    nulls = any_null(len(values), left.nulls, right.nulls)
    if operator in "/%":
        values = values.astype(np.float64, copy=False)
        if not right.values.all():
            values = np.where(right.values == 0, np.nan, values)
        return Scalars(DOUBLE, values, nulls)
    if left.type == right.type == INT:
        # NumPy wraps around, which leaves the result far from the same sum done in doubles.
        wrapped = np.abs(function(left.values, right.values, dtype=np.float64) - values) > 2.0**62
        return Scalars(INT, values, any_null(len(values), nulls, wrapped))
    is_moment = operator != "*" and (left.type == TIMESTAMP) != (right.type == TIMESTAMP)
    return Scalars(TIMESTAMP if is_moment else DOUBLE, values, nulls)


def _change_sign(function: np.ufunc, column: Column) -> Column:
    numbers = as_numbers(column)
    if numbers.type != INT:
        return Scalars(DOUBLE, function(numbers.values), numbers.nulls)
    changed = Scalars(INT, function(numbers.values), numbers.nulls)
    return with_nulls(changed, numbers.values == _SMALLEST_INT)


def _is_in(value: Column, container: Column) -> Array:
    if container.type == STRING:
        return strings.contains(as_texts(container), as_texts(value))
    if not isinstance(container, Lists):
        if container.type == NULL:
            return np.zeros(1, bool)
        raise ReqlError(f"`in` needs a set, array, string or region, but found {container.type}.")
    if container.type in REGIONS:
        return geography.contains(container, value)
    type_ = comparable_type(value.type, container.elements.type)
    arrays = container.holding(cast(container.elements, type_), "array")
    return sets.contains(arrays, cast(value, type_))


def _compare_sets(operator: str, left: Lists, right: Lists) -> Array:
    smaller = right if operator in (">", ">=") else left
    nested = sets.intersection(left, right).lengths == smaller.lengths
    holds: Array = nested & _COMPARISONS[operator][0](left.lengths, right.lengths)
    return holds


def _as_lists(column: Column, type_: Type) -> Lists:
    return as_collection(cast(column, type_))


def _as_array(column: Column) -> Lists:
    if column.type.kind not in ("array", "null"):
        raise ReqlError(f"Only a string or an array has positions, but found {column.type}.")
    return as_collection(column)
