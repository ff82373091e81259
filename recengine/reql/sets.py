"""Membership and set algebra on whole columns. Both operands have the same element type."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recengine.arrays import Array
from recengine.reql.columns import (
    Column,
    Lists,
    Scalars,
    Texts,
    broadcast,
    concatenate,
    from_list,
    size_of,
)
from recengine.reql.types import STRING


def to_set(lists: Lists) -> Lists:
    """Each row without its repeats."""
    result = lists.holding(lists.elements, "set")
    if lists.lengths.max(initial=0) < 2:
        return result
    keys = _keys(lists.owners, lists.elements)
    rising = np.sort(keys)
    if not (rising[1:] == rising[:-1]).any():
        return result
    firsts = np.zeros(len(keys), bool)
    firsts[np.unique(keys, return_index=True)[1]] = True
    return result.keep(firsts)


def in_order(lists: Lists) -> Lists:
    """A set as an array in rising order. An array stays as it is."""
    if lists.type.kind != "set":
        return lists
    table = pa.table({"row": lists.owners, "element": as_scalars(lists.elements).to_arrow()})
    order = pc.sort_indices(table, [("row", "ascending"), ("element", "ascending")])
    return lists.holding(lists.elements.take(order.to_numpy().astype(np.intp)), "array")


def contains(lists: Lists, values: Column) -> Array:
    if len(lists) == 1:
        return _among(values, lists.elements)
    if len(values) == 1:
        return lists.any(_among(lists.elements, values))
    return _in_own_row(np.arange(len(values)), values, lists)


def chained(left: Lists, right: Lists) -> Lists:
    """Each row of `left` followed by that of `right`, as arrays."""
    size = size_of(left, right)
    left, right = repeated(left, size), repeated(right, size)
    elements = concatenate([left.elements, right.elements])
    order = np.argsort(np.concatenate([left.owners, right.owners]), kind="stable")
    return Lists.of("array", left.lengths + right.lengths, elements.take(order))


def union(left: Lists, right: Lists) -> Lists:
    if len(left) == 1:
        left, right = right, left
    both = chained(difference(left, right), right)
    return both.holding(both.elements, "set")


def intersection(left: Lists, right: Lists) -> Lists:
    if len(left) == 1:
        left, right = right, left
    return left.keep(_shared(left, right))


def difference(left: Lists, right: Lists) -> Lists:
    left = repeated(left, size_of(left, right))
    return left.keep(~_shared(left, right))


def symmetric_difference(left: Lists, right: Lists) -> Lists:
    both = chained(difference(left, right), difference(right, left))
    return both.holding(both.elements, "set")


def repeated(lists: Lists, size: int) -> Lists:
    result = broadcast(lists, size)
    assert isinstance(result, Lists)
    return result


def as_scalars(column: Column) -> Scalars:
    """Values that are equal where those of `column` are: lists become their text."""
    if isinstance(column, Lists):
        return as_scalars(from_list([repr(row) for row in column.to_list()], STRING))
    return column


def _shared(left: Lists, right: Lists) -> Array:
    """Whether each element of `left` is in the same row of `right`."""
    if len(right) == 1:
        return _among(left.elements, right.elements)
    return _in_own_row(left.owners, left.elements, right)


def _among(values: Column, choices: Column) -> Array:
    values, choices = as_scalars(values), as_scalars(choices)
    value_set = choices.to_arrow()
    if not isinstance(values, Texts):
        found: Array = pc.is_in(values.to_arrow(), value_set).to_numpy(zero_copy_only=False)
        return found
    found = values.test_words(lambda words: pc.is_in(words, value_set))
    return found | values.nulls if value_set.null_count and values.nulls is not None else found


def _in_own_row(rows: Array, values: Column, lists: Lists) -> Array:
    keys = _keys(np.concatenate([rows, lists.owners]), concatenate([values, lists.elements]))
    wanted, present = keys[: len(rows)], np.sort(np.append(keys[len(rows) :], -1))
    found: Array = present.take(np.searchsorted(present, wanted), mode="clip") == wanted
    return found


def _keys(rows: Array, values: Column) -> Array:
    """Integers that are equal exactly where both the row and the value are."""
    values = as_scalars(values)
    if isinstance(values, Texts):
        values = values.trimmed()
        encoded = values.words.dictionary_encode()
        distinct, codes = encoded.dictionary, encoded.indices.to_numpy().take(values.values)
    else:
        distinct, codes = np.unique(values.values, return_inverse=True)
    if values.nulls is not None:
        codes[values.nulls] = len(distinct)
    keys: Array = rows * (len(distinct) + 1) + codes
    return keys
