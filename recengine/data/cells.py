"""Interpreting a column's cells as ids, numbers or times. Empty cells become nulls."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MAX_ID_LENGTH = 512

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_ZONE = r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$"
_COMPACT_DATE = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)"
_LAST_SECOND = 1e11  # the year 5138; larger numbers count smaller units
_TIME_ADVICE = (
    "is not a time. Write epoch seconds or milliseconds, or ISO 8601 (2024-03-31T18:05:00Z)"
)


class CellError(Exception):
    """The cell at `row` has a `problem`, worded to follow the cell's text."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row, self.problem = row, problem


def refuse(faulty: pa.Array | np.ndarray, problem: str) -> None:
    """Raise for the first marked cell, if any."""
    row = pc.index(pa.array(faulty, pa.bool_()), True).as_py()
    if row >= 0:
        raise CellError(row, problem)


def cast(cells: pa.Array, target: pa.DataType, problem: str) -> pa.Array:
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
    raise CellError(start, problem)


def _null_where(condition: pa.Array, cells: pa.Array) -> pa.Array:
    return pc.if_else(condition, pa.scalar(None, cells.type), cells)


def as_text(cells: pa.Array) -> pa.Array:
    if pa.types.is_floating(cells.type):
        cells = _null_where(pc.is_nan(cells), cells)
    text = pc.utf8_trim_whitespace(cast(cells, pa.string(), "is not text or a number"))
    return _null_where(pc.equal(text, ""), text)


def as_ids(cells: pa.Array) -> pa.Array:
    """Text stays as written, apart from surrounding spaces."""
    if pa.types.is_floating(cells.type):  # what data frames make of integers with gaps
        exact_up_to = 2 ** (np.finfo(cells.type.to_pandas_dtype()).nmant + 1)
        lossy = "is a floating-point number, which cannot hold this id. Store the ids as text"
        refuse(pc.greater(pc.abs(cells), float(exact_up_to)), lossy)
        cells = cast(_null_where(pc.is_nan(cells), cells), pa.int64(), lossy)
    ids = as_text(cells)
    refuse(
        pc.greater(pc.utf8_length(ids), MAX_ID_LENGTH),
        f"is longer than the {MAX_ID_LENGTH} characters that an id may have",
    )
    refuse(
        pc.match_substring_regex(ids, r"[\x00\r\n]"),
        "holds a line break or a NUL character. Look for a stray quote",
    )
    return ids


def as_numbers(cells: pa.Array) -> pa.Array:
    problem = "is not a number. Write numbers like 3 or 4.5"
    if pa.types.is_boolean(cells.type):
        cells = cells.cast(pa.int8())
    numbers = cast(as_text(cells), pa.float64(), problem)
    refuse(pc.invert(pc.less(pc.abs(numbers), 1e30)), problem)
    return numbers


def as_times(cells: pa.Array) -> pa.Array:
    """Microseconds since 1970. A time without a zone is taken as UTC."""
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        zone = getattr(cells.type, "tz", None)
        return cells.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64())
    text = as_text(cells)
    for compact, spelled in (
        (_COMPACT_DATE + "$", r"\1-\2-\3"),
        (_COMPACT_DATE + r"([0-2]\d)([0-5]\d)([0-5]\d)$", r"\1-\2-\3T\4:\5:\6"),
    ):
        if pc.all(pc.match_substring_regex(text, compact)).as_py():
            text = pc.replace_substring_regex(text, compact, spelled)
    is_number = pc.match_substring_regex(text, _NUMBER)
    epochs = _from_epoch(_null_where(pc.invert(is_number), text).cast(pa.float64()))
    return pc.coalesce(epochs, _from_iso(_null_where(is_number, text)))


def _from_epoch(numbers: pa.Array) -> pa.Array:
    microseconds = pc.multiply(numbers, 1e6)
    for unit in (1e3, 1e6, 1e9):
        is_smaller_unit = pc.greater_equal(pc.abs(numbers), _LAST_SECOND * unit / 1e3)
        microseconds = pc.if_else(is_smaller_unit, pc.multiply(numbers, 1e6 / unit), microseconds)
    refuse(pc.greater(pc.abs(microseconds), _LAST_SECOND * 1e6), _TIME_ADVICE)
    return pc.round(microseconds).cast(pa.int64(), safe=False)


def _from_iso(text: pa.Array) -> pa.Array:
    if text.null_count == len(text):
        return pa.nulls(len(text), pa.int64())
    text = pc.replace_substring_regex(text, r" ?UTC$", "Z")
    text = pc.replace_substring_regex(text, r"(\.\d{6})\d+", r"\1")
    has_zone = pc.match_substring_regex(text, _ZONE)
    zoned = cast(_null_where(pc.invert(has_zone), text), pa.timestamp("us", "UTC"), _TIME_ADVICE)
    local = cast(_null_where(has_zone, text), pa.timestamp("us"), _TIME_ADVICE)
    return pc.coalesce(zoned.cast(pa.int64()), local.cast(pa.int64()))
