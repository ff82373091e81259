"""A parsed expression, used as a filter, as a booster or for its values."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from recengine.arrays import Array
from recengine.reql.cache import Cache
from recengine.reql.columns import Column, broadcast, spread
from recengine.reql.conversions import as_floats, to_json, truth
from recengine.reql.errors import ReqlError
from recengine.reql.evaluator import evaluate, is_cacheable
from recengine.reql.parser import parse_tree
from recengine.reql.syntax import Node
from recengine.reql.table import Context, Table
from recengine.reql.types import BOOLEAN, NULL, NUMBERS

Result = TypeVar("Result")

_LARGEST_WEIGHT = 1e30  # leaves room in a float32 for the score that it multiplies
_BYTES_PER_NODE = 1000


class Expression:
    """Made by `parse`. It never changes, and threads may share it."""

    def __init__(self, text: str, root: Node) -> None:
        self.text = text
        self.uses_context_item = "context_item" in root.inputs
        self.uses_context_user = "context_user" in root.inputs
        self._root = root

    def __repr__(self) -> str:
        return f"parse({self.text!r})"

    def mask(self, table: Table, context: Context) -> Array:
        """Read-only booleans: whether the filter lets each row through."""
        return self._whole_table(table, context, _to_mask)

    def weights(self, table: Table, context: Context) -> Array:
        """Read-only float32 factors from 0 to 1e30. Null and NaN give 1, and a negative gives 0."""
        return self._whole_table(table, context, _to_weights)

    def values(self, table: Table, context: Context, rows: Sequence[int] | Array) -> list[Any]:
        """JSON values for a few rows, without reading the others. Row -1 has only nulls."""
        (column,) = evaluate(self.text, [self._root], table, context, np.asarray(rows, np.intp))
        return self._finish(lambda column: to_json(broadcast(column, len(rows))), column)

    def is_cached(self, table: Table) -> bool:
        """Whether `mask` or `weights` has its answer ready; never, if the request matters to it."""
        return any(table.cache.get((to, self.text)) is not None for to in (_to_mask, _to_weights))

    def failed_clauses(self, table: Table, context: Context, row: int) -> list[str]:
        """The source of each top-level `and` clause that excludes this row."""
        is_conjunction = self._root.kind == "logic" and self._root.detail == "and"
        clauses = list(self._root.operands) if is_conjunction else [self._root]
        columns = evaluate(self.text, clauses, table, context, np.array([row], np.intp))
        return [
            self.text[clause.start : clause.end]
            for clause, column in zip(clauses, columns, strict=True)
            if not self._finish(truth if is_conjunction else _to_mask, column)[0]
        ]

    def _whole_table(self, table: Table, context: Context, to: Callable[[Column], Array]) -> Array:
        cacheable = is_cacheable(self._root, table, context)
        result: Array | None = table.cache.get((to, self.text)) if cacheable else None
        if result is None:
            (column,) = evaluate(self.text, [self._root], table, context)
            result = spread(self._finish(to, column), len(table))
            result.flags.writeable = False
            if cacheable:
                table.cache.put((to, self.text), result, result.nbytes + sys.getsizeof(self.text))
        return result

    def _finish(self, convert: Callable[[Column], Result], column: Column) -> Result:
        try:
            return convert(column)
        except ReqlError as error:
            error.locate(self.text, self._root.start)
            raise


_parsed: Cache[Expression] = Cache(2**25)


def parse(text: str) -> Expression:
    """Checks the syntax. Names and types are checked on evaluation, even over an empty table."""
    expression = _parsed.get(text)
    if expression is None:
        root = parse_tree(text)
        expression = Expression(text, root)
        _parsed.put(text, expression, sys.getsizeof(text) + _bytes_of(root))
    return expression


def _bytes_of(node: Node) -> int:
    own: int = node.detail.nbytes if node.kind == "literal" else sys.getsizeof(node.names)
    return _BYTES_PER_NODE + own + sum(map(_bytes_of, node.operands))


def _to_mask(column: Column) -> Array:
    if column.type not in (BOOLEAN, NULL):
        raise ReqlError(f"A filter must give a boolean, but this gives {column.type}.")
    return truth(column)


def _to_weights(column: Column) -> Array:
    if column.type not in (*NUMBERS, NULL):
        raise ReqlError(f"A booster must give a number, but this gives {column.type}.")
    weights: Array = np.clip(as_floats(column), 0, _LARGEST_WEIGHT).astype(np.float32)
    weights[np.isnan(weights)] = 1
    return weights
