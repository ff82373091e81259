"""From text to a tree of nodes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken, v_args

from recengine.errors import suggestion
from recengine.reql import limits, operators, sets
from recengine.reql.columns import Column, Lists, booleans, from_list
from recengine.reql.conversions import NUMBER_PATTERN, parse_timestamp, truth
from recengine.reql.errors import ReqlError, quote
from recengine.reql.functions import FUNCTIONS, fold
from recengine.reql.syntax import REQUEST_INPUTS, Kind, Node
from recengine.reql.types import BOOLEAN, DOUBLE, INT, NULL, STRING, Type

_STRING = r'"(?:[^"\\]++|\\.)*+"'

# `if` is an atom whose last part reaches as far as it can, since the parser prefers to shift.
# A set of plain strings or numbers is one token: a token for each id would take 100 times as long.
_GRAMMAR = rf"""
?expression: conjunction | conjunction (OR conjunction)+ -> logic
?conjunction: negation | negation (AND negation)+ -> logic
?negation: relation | NOT negation -> invert
?relation: sum (relator sum)*
!relator: "==" | "!=" | "<" | "<=" | ">" | ">=" | "~" | IN | NOT IN
!?sum: product | product (("+" | "-") product)+ -> chain
!?product: signed | signed (("*" | "/" | "%" | "&") signed)+ -> chain
!?signed: indexed | "-" signed -> negate
!?indexed: atom
    | indexed "[" expression "]" -> element
    | indexed "[" [expression] ":" [expression] "]" -> part
!?atom: NUMBER -> number
    | STRING -> string
    | STRING_SET -> string_set
    | NUMBER_SET -> number_set
    | QUOTED_NAME -> name
    | WORD -> word
    | WORD "(" (argument ("," argument)*)? ")" -> call
    | "(" expression ")" -> group
    | "{{" (expression ("," expression)*)? "}}" -> collection
    | "[" (expression ("," expression)*)? "]" -> collection
    | IF expression THEN expression ELSE expression -> conditional
?argument: expression | LAMBDA QUOTED_NAME ":" expression -> function

OR.2: /or\b/i
AND.2: /and\b/i
NOT.2: /not\b/i
IN.2: /in\b/i
IF.2: /if\b/i
THEN.2: /then\b/i
ELSE.2: /else\b/i
LAMBDA.2: /lambda\b/i
WORD: /[A-Za-z_][A-Za-z0-9_]*/
NUMBER: /{NUMBER_PATTERN}/
STRING: /{_STRING}/s
QUOTED_NAME: /'[^']*'/
STRING_SET.2: /\{{\s*+{_STRING}(?:\s*+,\s*+{_STRING})*+\s*+\}}/s
NUMBER_SET.2: /\{{\s*+-?(?>{NUMBER_PATTERN})(?:\s*+,\s*+-?(?>{NUMBER_PATTERN}))*+\s*+\}}/
COMMENT.2: /\/\/[^\n]*/
%ignore COMMENT
%ignore /\s+/
"""

_CONSTANTS = {"true": (True, BOOLEAN), "false": (False, BOOLEAN), "null": (None, NULL)}
_LAMBDA_FUNCTIONS = ("map", "select", "exists")
_RECORDS: dict[str, Kind] = {
    "context_item": "context_item",
    "context_user": "context_user",
    "item_values": "item_values",
}
_UNSUPPORTED = (
    "context_segment",
    "segment_items",
    "user_interactions",
    "num_item_purchases",
    "num_item_detail_views",
    "num_item_bookmarks",
    "num_item_ratings",
)
_ESCAPES = {'"': '"', "'": "'", "\\": "\\", "/": "/", "n": "\n", "r": "\r", "t": "\t"}
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")
_HINTS = {
    "=": " Write == to compare.",
    "!": " Write `not` to negate.",
    "|": " Write `or`.",
    '"': " The string has no closing quote.",
    "'": " The property name has no closing quote.",
}
_LARGEST_INT = 2**63 - 1


def parse_tree(text: str) -> Node:
    try:
        limits.check(len(text), limits.MAX_CHARACTERS, "characters", limits.MAX_CHARACTERS)
        if not text.isascii() and (surrogate := _SURROGATE.search(text)):
            raise ReqlError("The text is not valid Unicode.", surrogate.start())
        parser = _parser().parse_interactive(text)
        for count, token in enumerate(parser.iter_parse(), 1):
            limits.check(count, limits.MAX_TOKENS, "tokens", token.start_pos)
        return _value(parser.feed_token(Token("$END", "")))
    except UnexpectedCharacters as error:
        reason = f"Unexpected {quote(error.char)}.{_HINTS.get(error.char, '')}"
        raise ReqlError(reason).locate(text, error.pos_in_stream or 0) from None
    except UnexpectedToken as error:
        if error.token.type == "$END":
            raise ReqlError("The expression is incomplete.").locate(text, len(text)) from None
        reason = f"Unexpected {quote(str(error.token))}."
        raise ReqlError(reason).locate(text, error.token.start_pos) from None
    except ReqlError as error:
        error.locate(text)
        raise


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="expression", parser="lalr", lexer="basic", transformer=_Builder())


@dataclass(frozen=True)
class _Lambda:
    variable: str
    body: Node
    start: int


@dataclass(frozen=True)
class _Record:
    """`context_item`, `context_user` or `item_values(id)`, still without its `["property"]`."""

    kind: Kind
    operands: tuple[Node, ...]
    start: int
    end: int


@v_args(inline=True)
class _Builder(Transformer[Token, Node]):
    """A method for each rule of the grammar."""

    def logic(self, *parts: Any) -> Node:
        operator = parts[1].type.lower()
        operands = [_value(part) for part in parts[::2]]
        return _merged("logic", operator, operands, operands[0].start, operands)

    def conditional(self, keyword: Token, *parts: Any) -> Node:
        operands = [_value(part) for part in parts[::2]]
        return _merged("if", None, operands, _start(keyword), operands[-1:])

    def invert(self, keyword: Token, operand: Any) -> Node:
        return _node("apply", _invert, [operand], _start(keyword), operand.end)

    def negate(self, sign: Token, operand: Any) -> Node:
        return _node("apply", operators.negate, [operand], _start(sign), operand.end)

    def relator(self, *tokens: Token) -> tuple[str, int]:
        words = (token.type.lower() if token.isalpha() else str(token) for token in tokens)
        return " ".join(words), _start(tokens[0])

    def relation(self, *parts: Any) -> Node:
        return _node("relation", parts[1::2], parts[::2], parts[0].start, parts[-1].end)

    def chain(self, *parts: Any) -> Node:
        signs = [(str(token), _start(token)) for token in parts[1::2]]
        return _node("chain", signs, parts[::2], parts[0].start, parts[-1].end)

    def element(self, whole: Any, _: Token, index: Any, closing: Token) -> Node:
        if not isinstance(whole, _Record):
            return _node("apply", operators.element_at, [whole, index], whole.start, _end(closing))
        name = _literal_string(index)
        if name is None:
            raise ReqlError("Expected a property's name in double quotes.", index.start)
        return _node(whole.kind, name, whole.operands, whole.start, _end(closing))

    def part(self, whole: Any, *parts: Any) -> Node:
        _, start, colon, stop, closing = parts
        start = start or _literal(from_list([0], INT), colon)
        stop = stop or _literal(from_list([_LARGEST_INT], INT), colon)
        return _node("apply", operators.part_of, [whole, start, stop], whole.start, _end(closing))

    def number(self, token: Token) -> Node:
        return _literal(_numbers([token]), token)

    def string(self, token: Token) -> Node:
        return _literal(from_list([_unescape(token[1:-1], token)], STRING), token)

    def number_set(self, token: Token) -> Node:
        return _literal(_one_set(_numbers(re.findall(f"-?{NUMBER_PATTERN}", token))), token)

    def string_set(self, token: Token) -> Node:
        if "\\" in token:
            strings = [_unescape(each[1:-1], token) for each in re.findall(_STRING, token, re.S)]
        else:
            strings = token.split('"')[1::2]
        return _literal(_one_set(from_list(strings, STRING)), token)

    def name(self, token: Token) -> Node:
        node = _node("name", token[1:-1], [], _start(token), _end(token))
        return replace(node, names=frozenset([node.detail]))

    def word(self, token: Token) -> Node | _Record:
        if token.lower() in _CONSTANTS:
            value, type_ = _CONSTANTS[token.lower()]
            return _literal(from_list([value], type_), token)
        return _call(token, [], _end(token))

    def call(self, word: Token, *parts: Any) -> Node | _Record:
        return _call(word, parts[1:-1:2], _end(parts[-1]))

    def group(self, opening: Token, inner: Node | _Record, closing: Token) -> Node | _Record:
        return replace(inner, start=_start(opening), end=_end(closing))

    def collection(self, *parts: Any) -> Node:
        kind = "set" if parts[0] == "{" else "array"
        start, end = _start(parts[0]), _end(parts[-1])
        if len(parts) == 2:
            return _node("literal", from_list([[]], Type(kind, NULL)), [], start, end)
        return _node("apply", partial(_collect, kind), parts[1:-1:2], start, end)

    def function(self, keyword: Token, variable: Token, body: Any) -> _Lambda:
        return _Lambda(variable[1:-1], _value(body), _start(keyword))


def _call(word: Token, arguments: Sequence[Any], end: int) -> Node | _Record:
    name, start = word.lower(), _start(word)

    def require(holds: bool, usage: str) -> None:
        if not holds:
            raise ReqlError(f"Wrong arguments for {name}. Write {usage}.", start)

    if name in _UNSUPPORTED:
        raise ReqlError(f"The function {name} is not supported.", start)
    if name in ("now", "random"):
        require(not arguments, f"{name}()")
        return _node("now" if name == "now" else "random", None, [], start, end)
    if name in _RECORDS:
        require(len(arguments) == (1 if name == "item_values" else 0), _record_usage(name))
        return _Record(_RECORDS[name], tuple(arguments), start, end)
    if name in _LAMBDA_FUNCTIONS:
        usage = f"{name}(lambda 'x': expression, set)"
        require(len(arguments) == 2 and isinstance(arguments[0], _Lambda), usage)
        function, collection = arguments
        node = _node("lambda", (name, function.variable), [function.body, collection], start, end)
        return replace(node, names=function.body.names - {function.variable} | collection.names)
    if name == "reduce":
        operator = _literal_string(arguments[0]) if len(arguments) == 2 else None
        choices = " ".join(operators.COMBINING_OPERATORS)
        require(
            operator in operators.COMBINING_OPERATORS, f'reduce("+", set), with one of {choices}'
        )
        return _node("apply", partial(fold, str(operator)), arguments[1:], start, end)
    if name not in FUNCTIONS:
        known = [*FUNCTIONS, *_LAMBDA_FUNCTIONS, *_RECORDS, *_CONSTANTS, "now", "random", "reduce"]
        hint = (
            suggestion(name, known)
            + " Properties take 'single' quotes and strings \"double\" ones."
        )
        raise ReqlError(f"Unknown function {quote(str(word))}.{hint}", start)
    require(len(arguments) in FUNCTIONS[name].counts, FUNCTIONS[name].usage)
    text = _literal_string(arguments[0]) if name == "timestamp" else None
    if text is not None and parse_timestamp(text) is None:
        reason = f'{quote(text)} is not an ISO 8601 time, such as "2015-06-24T17:35:50Z".'
        raise ReqlError(reason, arguments[0].start)
    return _node("apply", FUNCTIONS[name].apply, arguments, start, end)


def _node(kind: Kind, detail: Any, parts: Sequence[Any], start: int, end: int) -> Node:
    operands = tuple(map(_value, parts))
    depth = 1 + max((operand.depth for operand in operands), default=0)
    limits.check(depth, limits.MAX_DEPTH, "levels of nesting", start)
    names = frozenset[str]().union(*(operand.names for operand in operands))
    own = [kind] if kind in REQUEST_INPUTS or kind == "item_values" else []
    inputs = frozenset[str](own).union(*(operand.inputs for operand in operands))
    return Node(kind, detail, operands, start, end, names, inputs, depth)


def _merged(kind: Kind, detail: Any, operands: list[Node], start: int, among: list[Node]) -> Node:
    """One node for a run such as `else if` or `(a or b) or c`, so that its length is not depth."""
    alike = {node for node in among if node.kind == kind and node.detail == detail}
    shallow = [replace(node, depth=node.depth - 1) if node in alike else node for node in operands]
    flat: list[Node] = []
    for node in operands:
        flat += node.operands if node in alike else [node]
    return replace(_node(kind, detail, shallow, start, operands[-1].end), operands=tuple(flat))


def _value(part: Node | _Record | _Lambda) -> Node:
    if isinstance(part, _Record):
        raise ReqlError(f"Name a property: {_record_usage(part.kind)}.", part.start)
    if isinstance(part, _Lambda):
        raise ReqlError(
            "A lambda can only be the first argument of map, select or exists.", part.start
        )
    return part


def _record_usage(name: str) -> str:
    return f'{name}(id)["property"]' if name == "item_values" else f'{name}["property"]'


def _literal(column: Column, token: Token) -> Node:
    return _node("literal", column, [], _start(token), _end(token))


def _literal_string(part: Any) -> str | None:
    if isinstance(part, Node) and part.kind == "literal" and part.detail.type == STRING:
        return str(part.detail.to_list()[0])
    return None


def _numbers(texts: Sequence[str]) -> Column:
    """Ints if all are written as ints and fit, and otherwise doubles."""
    digits = [text.lstrip("-").lstrip("0") or "0" for text in texts]
    if all(each.isdigit() and len(each) < 20 and int(each) <= _LARGEST_INT for each in digits):
        signs = (-1 if text[0] == "-" else 1 for text in texts)
        return from_list([sign * int(each) for sign, each in zip(signs, digits, strict=True)], INT)
    return from_list([float(text) for text in texts], DOUBLE)


def _one_set(elements: Column) -> Column:
    return sets.to_set(Lists.of("array", np.array([len(elements)]), elements))


def _unescape(text: str, token: Token) -> str:
    """An unknown escape keeps its backslash, so that `"\\d"` reaches a regular expression."""
    text = _ESCAPE.sub(
        lambda found: (
            chr(int(found[1][1:], 16)) if len(found[1]) > 1 else _ESCAPES.get(found[1], found[0])
        ),
        text,
    )
    try:
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise ReqlError("A \\u escape is half of a surrogate pair.", _start(token)) from None


def _invert(column: Column) -> Column:
    return booleans(~truth(column))


def _collect(kind: str, *columns: Column) -> Column:
    return operators.collect(kind, columns)


def _start(token: Token) -> int:
    return token.start_pos or 0


def _end(token: Token) -> int:
    return _start(token) + len(token)
