"""The tree that the parser builds and the evaluator walks."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

# A kind of node, and beside it what its `detail` holds.
Kind: TypeAlias = Literal[
    "literal",  # its column
    "name",  # the name of a property or of a lambda's variable
    "context_item",  # the property's name
    "context_user",  # the property's name
    "item_values",  # the property's name
    "now",
    "random",
    "chain",  # (operator, position) between each two operands, applied from the left
    "relation",  # the same, for comparisons, each between neighbours
    "logic",  # "and" or "or"
    "if",  # nothing: the operands are conditions and results by turns, then the last result
    "apply",  # a function of the operands' columns
    "lambda",  # "map", "select" or "exists", and the variable; the operands are body and collection
]

REQUEST_INPUTS = frozenset({"context_item", "context_user", "now", "random"})


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """`text[start:end]` is its source.

    `names` are the quoted names in it that no lambda in it binds, and `inputs` are the kinds of
    node in it that read anything else: `REQUEST_INPUTS` and "item_values".
    """

    kind: Kind
    detail: Any
    operands: tuple["Node", ...]
    start: int
    end: int
    names: frozenset[str]
    inputs: frozenset[str]
    depth: int
