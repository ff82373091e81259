"""Interpreting a column's cells as text or numbers. Empty cells become nulls."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recengine.arrays import Array

MAX_ID_LENGTH = 512
POINT_DOUBT = "1.200 is read as 1.2. If points mark thousands, set decimalMark to a comma."

_PLACEHOLDERS = [
    spelling
    for word in (
        *("NA", "N/A", "<NA>", "NaN", "NaT", "null", "None", "\\N", "-", "\u2013", "\u2014", "?"),
        *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"),
    )
    for spelling in (word, word.lower(), word.upper())
]
_GROUP_SPACE = r" '\x{a0}\x{202f}"


class CellError(Exception):
    """The cell at `row` has a `problem`, worded to follow its text, that `option` may settle."""

    def __init__(
        self, row: int, problem: str, option: str | None = None, choices: Sequence[str] = ()
    ) -> None:
        super().__init__(problem)
        self.row, self.problem, self.option, self.choices = row, problem, option, choices


def refuse(
    faulty: pa.Array | np.ndarray,
    problem: str,
    option: str | None = None,
    choices: Sequence[str] = (),
) -> None:
    """Raise for the first marked cell, if any."""
    row = pc.index(pa.array(faulty, pa.bool_()), True).as_py()
    if row >= 0:
        raise CellError(row, problem, option, choices)


def cast(cells: pa.Array, target: pa.DataType, problem: str, option: str | None = None) -> pa.Array:
    try:
        return cells.cast(target)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        pass
    # Arrow does not say which cell it refused, so halve the range until one is left.
    start, stop = 0, len(cells)
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            cells[start:middle].cast(target)
            start = middle
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            stop = middle
    raise CellError(start, problem, option)


def matches(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, pattern)


def marks(marked: pa.Array) -> Array:
    """As NumPy booleans, with nulls unmarked."""
    booleans: Array = marked.fill_null(False).to_numpy(zero_copy_only=False)
    return booleans


def is_text(cells: pa.Array) -> bool:
    return bool(pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))


def is_empty(cells: pa.Array) -> Array:
    if is_text(cells):
        return marks(pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells)).fill_null(True))
    return marks(cells.is_null(nan_is_null=True))


def share(marked: pa.Array) -> float:
    """The part of the cells, nulls aside, that is marked."""
    return float(pc.mean(marked).as_py() or 0)


def null_where(condition: pa.Array, cells: pa.Array) -> pa.Array:
    if not pc.any(condition).as_py() and not condition.null_count:
        return cells
    return pc.if_else(condition, pa.scalar(None, cells.type), cells)


def as_text(cells: pa.Array) -> pa.Array:
    if pa.types.is_floating(cells.type):
        cells = null_where(pc.is_nan(cells), cells)
    text = pc.utf8_trim_whitespace(cast(cells, pa.string(), "is not text or a number"))
    return null_where(pc.equal(text, ""), text)


def without_placeholders(text: pa.Array) -> pa.Array:
    """`N/A` and its like say that a number is unknown. In a string they may be a real value."""
    return null_where(pc.is_in(text, pa.array(_PLACEHOLDERS)), text)


def plain_numbers(text: pa.Array, decimal_mark: str | None = None) -> pa.Array:
    """`1,234.5` and `1.234,5` as `1234.5`, if the column shows which mark is the decimal one."""
    if not pc.all(pc.string_is_ascii(text)).as_py() and share(
        matches(text, r"[\x{ff10}-\x{ff19}]")
    ):
        text = pc.utf8_normalize(text, "NFKC")  # full-width digits
    if decimal_mark != "," and not share(matches(text, rf"[,{_GROUP_SPACE}\x{{2212}}]")):
        return text
    text = pc.replace_substring(text, "\u2212", "-")
    readings = {}
    for decimal, grouping in ((".", ","), (",", ".")):
        groups = f"[{grouping}{_GROUP_SPACE}]"
        whole = rf"\d*|[1-9]\d?\d?({groups}\d\d\d)+|[1-9]\d?({groups}\d\d)+{groups}\d\d\d"
        fits = matches(text, rf"^[+-]?({whole})([{decimal}]\d+)?([eE][+-]?\d+)?$")
        plain = pc.replace_substring(pc.replace_substring_regex(text, groups, ""), decimal, ".")
        readings[decimal] = share(fits), pc.if_else(fits, plain, text)
    if decimal_mark:
        return readings[decimal_mark][1]
    (point_share, with_point), (comma_share, with_comma) = readings.values()
    if point_share == comma_share:
        return pc.if_else(pc.equal(with_point, with_comma), with_point, text)
    return with_point if point_share > comma_share else with_comma


def as_numbers(cells: pa.Array, decimal_mark: str | None = None) -> pa.Array:
    problem = "is not a number. Write numbers like 3, 4.5 or 1200"
    text = without_placeholders(as_text(cells))
    for word, digit in (("true", "1"), ("false", "0")):
        text = pc.if_else(pc.equal(pc.ascii_lower(text), word), digit, text)
    text = plain_numbers(text, decimal_mark if is_text(cells) else None)
    _refuse_two_readings(matches(text, r"^-?[1-9]\d?\d?,\d{3}$"))
    numbers = cast(text, pa.float64(), problem)
    refuse(pc.invert(pc.less(pc.abs(numbers), 1e30)), problem)
    return numbers


def may_group_by_point(text: pa.Array) -> bool:
    """Whether every point could mark thousands, as in a column of 3, 12 and 1.200."""
    could_group = matches(text, r"^-?(\d+|[1-9]\d?\d?\.\d{3})$")
    return share(could_group) == 1 and share(pc.match_substring(text, ".")) > 0


def refuse_grouping_points(text: pa.Array) -> None:
    """Unless every number has its point, as those of a fixed-point column do."""
    has_point = pc.match_substring(text, ".")
    if may_group_by_point(text) and share(has_point) < 1:
        _refuse_two_readings(has_point)


def _refuse_two_readings(faulty: pa.Array) -> None:
    problem = "is not a number with one reading. Set decimalMark to a point or a comma"
    refuse(faulty, problem, "decimalMark", [".", ","])
