"""Walks a tree once, with a whole column at each node.

Every operand is evaluated, whatever the data, so that no type error can hide in an unused branch.
"""

import sys
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from recengine.arrays import Array
from recengine.reql import limits, operators, sets
from recengine.reql.columns import Column, Lists, Scalars, booleans, spread
from recengine.reql.conversions import as_collection, as_texts, truth
from recengine.reql.errors import ReqlError
from recengine.reql.syntax import REQUEST_INPUTS, Node
from recengine.reql.table import Context, Table
from recengine.reql.types import DOUBLE, TIMESTAMP

FEWEST_ROWS_FOR_PASSES = 200


@dataclass(frozen=True, slots=True)
class _Scope:
    """The rows that a node is evaluated for: the table's, or in a lambda, its collection's elements.

    `owners` has each row's row in `outer`; None means that they are the same rows.
    """

    size: int
    outer: "_Scope | None" = None
    owners: Array | None = None
    variable: str | None = None
    value: Column | None = None


def is_cacheable(node: Node, table: Table, context: Context) -> bool:
    """Whether the node's value depends on nothing but the table."""
    if "item_values" in node.inputs and context.items is not table:
        return False
    return REQUEST_INPUTS.isdisjoint(node.inputs)


def evaluate(
    text: str, nodes: list[Node], table: Table, context: Context, rows: Array | None = None
) -> list[Column]:
    """A column for each node, over the whole table or over some of its rows."""
    evaluation = _Evaluation(text, table, context, rows)
    scope = _Scope(len(table if rows is None else rows))
    with limits.time_limit(), np.errstate(all="ignore"):
        return [evaluation.column(node, scope, cache=False) for node in nodes]


class _Evaluation:
    def __init__(self, text: str, table: Table, context: Context, rows: Array | None) -> None:
        self._text = text
        self._table = table
        self._context = context
        self._rows = rows
        self._held_bytes = 0

    def column(self, node: Node, scope: _Scope, cache: bool) -> Column:
        if node.kind == "literal":
            literal: Column = node.detail
            return literal
        held_before = self._held_bytes
        try:
            limits.check_time()
            if scope.outer and scope.variable not in node.names and "random" not in node.inputs:
                column = self.column(node, scope.outer, cache=True)
                if scope.owners is not None and len(column) != 1:
                    column = column.take(scope.owners)
            elif node.kind == "name":
                return self._name(node.detail, scope)
            elif cache and not scope.outer and self._can_cache(node):
                column = self._cached(node, scope)
            else:
                column = self._compute(node, scope)
            limits.check(column.type.depth, limits.MAX_COLLECTION_DEPTH, "levels of collections")
            # The node's operands are released by now.
            self._held_bytes = held_before + column.nbytes
            limits.check(self._held_bytes, limits.MAX_HELD_BYTES, "bytes of intermediate results")
        except ReqlError as error:
            if error.position is None:
                error.locate(self._text, node.start)
            raise
        return column

    def _can_cache(self, node: Node) -> bool:
        if self._rows is not None and node.names:
            return False
        return is_cacheable(node, self._table, self._context)

    def _cached(self, node: Node, scope: _Scope) -> Column:
        source = self._text[node.start : node.end]
        column: Column | None = self._table.cache.get(source)
        if column is None:
            column = self._compute(node, scope)
            self._table.cache.put(source, column, column.nbytes + sys.getsizeof(source))
        return column

    def _name(self, name: str, scope: _Scope) -> Column:
        if scope.value is not None:
            return scope.value
        if self._rows is None:
            return self._table.column(name)
        return self._table.cells(name, self._rows)

    def _compute(self, node: Node, scope: _Scope) -> Column:
        # Worth keeping are the largest parts that the request leaves alone, and single clauses,
        # which applications put together in ever new ways.
        cache = node.kind == "logic" or not self._can_cache(node)
        if node.kind == "lambda":
            return self._over_elements(node, scope, cache)
        columns = [self.column(operand, scope, cache) for operand in node.operands]
        match node.kind:
            case "apply":
                result: Column = node.detail(*columns)
                return result
            case "logic":
                return _connect(node.detail, columns)
            case "chain" | "relation":
                return self._infix(node, columns)
            case "if":
                result = columns[-1]
                for condition, chosen in zip(columns[-3::-2], columns[-2::-2], strict=True):
                    limits.check_time()
                    result = operators.choose(truth(condition), chosen, result)
                return result
            case "context_item":
                return self._context.items.value(node.detail, self._context.item)
            case "context_user":
                return self._context.user_value(node.detail)
            case "item_values":
                return self._context.items.look_up(node.detail, as_texts(columns[0]))
            case "now":
                return Scalars(TIMESTAMP, np.array([self._context.now], np.float64), None)
            case "random":
                return Scalars(DOUBLE, np.random.default_rng().random(scope.size), None)
            case _:
                raise AssertionError(node.kind)

    def _infix(self, node: Node, columns: list[Column]) -> Column:
        result = columns[0]
        for link, (operator, position) in enumerate(node.detail):
            left, right = columns[link : link + 2]
            try:
                limits.check_time()
                if node.kind == "chain":
                    result = operators.combine(operator, result, right)
                else:
                    holds = booleans(operators.relate(operator, left, right))
                    result = operators.combine("and", result, holds) if link else holds
            except ReqlError as error:
                error.locate(self._text, position)
                raise
        return result

    def _over_elements(self, node: Node, scope: _Scope, cache: bool) -> Column:
        (function, variable), (body, source) = node.detail, node.operands
        lists = as_collection(self.column(source, scope, cache))
        differs_by_row = bool(body.names - {variable}) or "random" in body.inputs
        count = len(lists.owners)
        if differs_by_row and len(lists) == 1 and count and scope.size >= FEWEST_ROWS_FOR_PASSES:
            # All rows share the elements. A pass for each element copies nothing, where a single
            # pass would copy the body's other columns once for each.
            elements = (lists.elements.take(np.array([at])) for at in range(count))
            passes = [
                self.column(body, _Scope(scope.size, scope, None, variable, element), cache)
                for element in elements
            ]
            if function == "exists":
                return _connect("or", passes)
            collected = operators.collect("array", passes)
            lists, results = sets.repeated(lists, len(collected)), collected.elements
        else:
            lists = sets.repeated(lists, scope.size) if differs_by_row else lists
            self._held_bytes += lists.nbytes
            inner = _Scope(len(lists.owners), scope, lists.owners, variable, lists.elements)
            results = self.column(body, inner, cache)
        return _gather(function, lists, results)


def _connect(operator: str, columns: list[Column]) -> Column:
    return booleans(reduce(partial(operators.logic, operator), map(truth, limits.timed(columns))))


def _gather(function: str, lists: Lists, results: Column) -> Column:
    """What `map`, `select` or `exists` makes of the lambda's result for each element."""
    if function == "map":
        mapped = lists.holding(results, "array")
        return sets.to_set(mapped) if lists.type.kind == "set" else mapped
    chosen = spread(truth(results), len(lists.owners))
    return lists.keep(chosen) if function == "select" else booleans(lists.any(chosen))
