"""Interpreting a column's cells as values of a property type. Empty cells become nulls."""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from recengine.arrays import Array, offsets_of
from recengine.data import cells
from recengine.data.cells import CellError, matches, share, without_placeholders
from recengine.data.properties import PropertyType
from recengine.data.times import TimeStyle, as_times

MAX_VECTOR_LENGTH = 16_384
URL = r"(?i)^https?://[^\s/]"
LIST = r"(?s)^\[\s*(['\"\d.+-].*)?\]$"
SET_SEPARATORS = "|;,"

_TRUE = ["true", "t", "yes", "y", "1"]
_FALSE = ["false", "f", "no", "n", "0"]


@dataclass(frozen=True)
class Notation:
    """How a file writes its cells, where they leave that open."""

    separator: str | None = None
    """Divides the members of a set or image list that has no brackets."""
    day_first: bool | None = None
    date_format: str | None = None
    decimal_mark: str | None = None
    may_have_decimal_commas: bool = False


def as_property(column: pa.Array, type_: PropertyType, notation: Notation) -> pa.Array:
    separator = notation.separator
    decimal_mark = notation.decimal_mark if cells.is_text(column) else None
    if type_ in ("int", "double") and notation.may_have_decimal_commas and not decimal_mark:
        cells.refuse_grouping_points(_known_text(column))
    match type_:
        case "string":
            return _as_strings(column)
        case "image":
            return without_placeholders(_as_strings(column))
        case "int":
            return _as_ints(column, decimal_mark)
        case "double":
            return _as_doubles(column, decimal_mark)
        case "boolean":
            return _as_booleans(column)
        case "timestamp":
            times = as_times(column, TimeStyle(notation.day_first, notation.date_format))
            return pc.divide(times.cast(pa.float64(), safe=False), 1e6)
        case "set":
            return _without_repeats(as_members(column, lambda text: _split(text, separator)))
        case "imageList":
            return as_members(column, lambda text: split_urls(text, separator))
        case "vector":
            return _as_vectors(column)


def is_list(column: pa.Array) -> bool:
    return isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def find_set_separator(column: pa.Array) -> str | None:
    """Members may hold commas but seldom bars, so a bar need not be the commonest to win."""
    if is_list(column):
        return None
    text = cells.as_text(column)
    text = text.filter(pc.invert(matches(text, LIST)))
    shares = {mark: share(pc.match_substring(text, mark)) for mark in SET_SEPARATORS}
    return next((mark for mark in shares if shares[mark] > max(shares.values()) / 4), None)


def bare_numbers(text: pa.Array, decimal_mark: str | None) -> pa.Array:
    """Without grouping marks, and without the currency sign if the column has only one."""
    signs = pc.extract_regex(text, r"(?P<sign>\p{Sc})").drop_null().field("sign").unique()
    if len(signs) == 1:
        text = pc.replace_substring_regex(text, r"^(-?)\p{Sc}\p{Zs}?|\p{Zs}?\p{Sc}$", r"\1")
    return cells.plain_numbers(text, decimal_mark)


def as_members(column: pa.Array, split: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Lists of text, from lists, from JSON or Python lists written out, or by `split`."""
    if not is_list(column):
        text = _known_text(column)
        listed = matches(text, LIST)
        column = split(pc.if_else(listed, None, text))
        if share(listed):
            column = pc.coalesce(column, _parsed_lists(pc.if_else(listed, text, None)))
    with _faults_by_row(column):
        members = _as_strings(column.flatten())
    return _regrouped(column, members, members.is_valid().to_numpy(zero_copy_only=False))


def split_urls(text: pa.Array, separator: str | None) -> pa.Array:
    """A URL may hold commas, so without a `separator` only a mark before the next URL divides."""
    if separator:
        return pc.split_pattern(text, separator)
    marked = pc.replace_substring_regex(text, r"(?i)[|;,\s]+(https?://|$)", "\n\\1")
    return pc.split_pattern(marked, "\n")


def split_numbers(text: pa.Array) -> pa.Array:
    inside = pc.utf8_trim(text, "[] \t\r\n")
    for mark in SET_SEPARATORS:
        inside = pc.replace_substring(inside, mark, " ")
    return pc.ascii_split_whitespace(pc.if_else(pc.equal(inside, ""), None, inside))


def _as_strings(column: pa.Array) -> pa.Array:
    text = cells.as_text(column)
    cells.refuse(pc.match_substring(text, "\0"), "holds a NUL character. Remove it")
    return text


def _known_text(column: pa.Array) -> pa.Array:
    return without_placeholders(_as_strings(column))


def _as_ints(column: pa.Array, decimal_mark: str | None) -> pa.Array:
    problem = "is not a whole number of up to 64 bits, as the type int needs"
    if pa.types.is_floating(column.type):
        return cells.cast(pc.if_else(pc.is_nan(column), None, column), pa.int64(), problem)
    digits = pc.replace_substring_regex(
        bare_numbers(_known_text(column), decimal_mark), r"^\+|\.0*$", ""
    )
    cells.refuse(pc.invert(matches(digits, r"^-?\d+$")), problem)  # Arrow would read 0x10
    return cells.cast(digits, pa.int64(), problem)


def _as_doubles(column: pa.Array, decimal_mark: str | None) -> pa.Array:
    problem = "is not a number, as the type double needs. Write numbers like 1200 or 4.5"
    numbers = cells.cast(bare_numbers(_known_text(column), decimal_mark), pa.float64(), problem)
    cells.refuse(pc.invert(pc.is_finite(numbers)), problem)
    return numbers


def _as_booleans(column: pa.Array) -> pa.Array:
    words = pc.utf8_lower(_known_text(column))
    is_true, is_false = (pc.is_in(words, pa.array(known)) for known in (_TRUE, _FALSE))
    values = pc.if_else(is_true, True, pc.if_else(is_false, False, None))
    cells.refuse(
        pc.and_(words.is_valid(), values.is_null()),
        "is not true or false, as the type boolean needs",
    )
    return values


def _as_vectors(column: pa.Array) -> pa.Array:
    problem = "is not a list of finite numbers, as the type vector needs. Write it like [0.5, -1]"
    lists = column if is_list(column) else split_numbers(_known_text(column))
    with _faults_by_row(lists):
        members = lists.flatten()
        if pa.types.is_integer(members.type):
            members = members.cast(pa.float32(), safe=False)
        numbers = cells.cast(members, pa.float32(), problem)
        cells.refuse(pc.invert(pc.is_finite(numbers).fill_null(False)), problem)
    lengths = _lengths(lists)
    cells.refuse(
        lengths > MAX_VECTOR_LENGTH,
        f"has more than the {MAX_VECTOR_LENGTH:,} numbers allowed",
    )
    usual = np.bincount(lengths[lengths > 0], minlength=1).argmax()
    cells.refuse(
        (lengths > 0) & (lengths != usual),
        f"does not have {usual} numbers, as the others do",
    )
    return _lists(lengths, numbers, pa.array(lengths == 0))


def _split(text: pa.Array, separator: str | None) -> pa.Array:
    return pc.split_pattern(text, separator or SET_SEPARATORS[0])


def _parsed_lists(text: pa.Array) -> pa.Array:
    written = text.dictionary_encode()
    lists = [_parsed_list(cell) for cell in written.dictionary.to_pylist()]
    parsed = pa.array(lists, pa.list_(pa.string())).take(written.indices)
    cells.refuse(
        pc.and_(text.is_valid(), parsed.is_null()), 'is not a list. Write it like ["red", "blue"]'
    )
    return parsed


def _parsed_list(text: str) -> list[str] | None:
    """pandas writes lists in Python's notation. Most are JSON but for their quotes."""
    is_plain = '"' not in text and "\\" not in text
    try:
        try:
            members = orjson.loads(text.replace("'", '"') if is_plain else text)
        except orjson.JSONDecodeError:
            members = orjson.loads(orjson.dumps(ast.literal_eval(text)))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None
    if any(isinstance(member, list | dict) for member in members):
        return None
    return [str(member) for member in members if member is not None]


def _without_repeats(lists: pa.Array) -> pa.Array:
    members = lists.flatten()
    codes = members.dictionary_encode().indices.to_numpy()
    keep = np.zeros(len(members), bool)
    keep[np.unique(_owners(lists) * len(members) + codes, return_index=True)[1]] = True
    return _regrouped(lists, members, keep)


def _regrouped(lists: pa.Array, members: pa.Array, keep: Array) -> pa.Array:
    """`lists` with `members` in place of its own, less those that are not to be kept."""
    lengths = np.bincount(_owners(lists)[keep], minlength=len(lists))
    return _lists(lengths, members.filter(keep), lists.is_null())


def _lists(lengths: Array, members: pa.Array, is_null: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(
        pa.array(offsets_of(lengths), pa.int32()), members, mask=is_null
    )


def _lengths(lists: pa.Array) -> Array:
    lengths: Array = pc.list_value_length(lists).fill_null(0).to_numpy()
    return lengths


def _owners(lists: pa.Array) -> Array:
    return np.repeat(np.arange(len(lists)), _lengths(lists))


@contextmanager
def _faults_by_row(lists: pa.Array) -> Iterator[None]:
    try:
        yield
    except CellError as error:
        raise CellError(int(_owners(lists)[error.row]), error.problem) from None
