"""Item properties out of the columns of interactions that describe the item."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from recengine.arrays import Array
from recengine.data.catalogue import read_property
from recengine.data.cells import is_empty
from recengine.data.coded import Coded
from recengine.data.properties import Properties, PropertyType
from recengine.data.property_names import property_names
from recengine.data.rows import Rows
from recengine.errors import InvalidInputError


def read_item_properties(
    columns: list[Coded], items: Array, item_count: int, declared: Mapping[str, PropertyType]
) -> tuple[Properties, list[dict[str, Any]], list[dict[str, str]]]:
    """The properties, their entries for the report, and the columns that could not be used.

    `items` has each row's item, or -1. An item takes the value that most of its rows have, since
    prices change and descriptions get overwritten by remarks.
    """
    values, left_out = {}, []
    described: list[dict[str, Any]] = []
    names = property_names([column.name for column in columns], "item", declared)
    for name, column in zip(names, columns, strict=True):
        chosen = _commonest(column, items, item_count)
        if (chosen < 0).all():
            left_out.append({"column": column.name, "reason": "empty"})
            continue
        cells = [pa.nulls(item_count)] * len(column.source.names)
        cells[column.column] = column.distinct.take(pa.array(chosen, mask=chosen < 0))
        first_numbers = np.zeros(len(column.distinct), column.numbers.dtype)
        first_numbers[column.codes[::-1]] = column.numbers[::-1]
        batch = pa.record_batch(cells, column.source.names)
        rows = Rows(column.source, batch, first_numbers[chosen])
        try:
            values[name], entry = read_property(rows, column.column, declared.get(name), "item")
        except InvalidInputError as error:
            left_out.append({"column": column.name, "reason": str(error)})
        else:
            described.append({"name": name, "column": column.name} | entry)
    types = {entry["name"]: entry["type"] for entry in described}
    return Properties(item_count, types, values), described, left_out


def _commonest(column: Coded, items: Array, item_count: int) -> Array:
    """For each item, the code of its commonest cell that is not empty, or -1."""
    size = len(column.distinct)
    counts = (items >= 0) & ~is_empty(column.distinct)[column.codes]
    pairs = items[counts].astype(np.int64) * size + column.codes[counts]
    pairs, frequencies = np.unique(pairs, return_counts=True)
    pairs = pairs[np.argsort(frequencies, kind="stable")]
    chosen = np.full(item_count, -1)
    chosen[pairs // size] = pairs % size  # the last assignment stays
    return chosen
