"""Interpreting a column's cells as ids, numbers or times. Empty cells become nulls."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MAX_ID_LENGTH = 512

_PLACEHOLDERS = [
    spelling
    for word in (
        *("NA", "N/A", "<NA>", "NaN", "NaT", "null", "None", "\\N", "-", "?"),
        *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"),
    )
    for spelling in (word, word.lower(), word.upper())
]
_GROUP_SPACE = r" '\x{a0}\x{202f}"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_ZONE = r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$"
_COMPACT_DATE = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)"
_ISO_START = r"^\d{4}-\d\d-\d\d($|[T ]\d\d)"
_YEAR_LAST = r"^(\d\d?)[/-](\d\d?)[/-](\d{4}),?"
_NO_MONTH = r"(1[3-9]|[23]\d)"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ZERO_PADDING = [
    (r"^(\d{4})-(\d-)", r"\1-0\2"),
    (r"^(\d{4}-\d\d)-(\d($|[ T]))", r"\1-0\2"),
    (r" (\d:)", r" 0\1"),
]
_SPREADSHEET_DAYS = (30_000, 60_000)  # from 1982 to 2064
_SPREADSHEET_1970 = 25_569
_HALF_A_DAY = 43_200_000_000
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


def matches(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, pattern)


def share(marks: pa.Array) -> float:
    """The part of the cells, nulls aside, that is marked."""
    return float(pc.mean(marks).as_py() or 0)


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
        matches(ids, r"[\x00\r\n]"),
        "holds a line break or a NUL character. Look for a stray quote",
    )
    refuse(
        matches(ids, r"^\d[.,]\d+E\+\d\d$"),
        "is what a spreadsheet leaves of a long id. Export the file again with this column as text",
    )
    # HTTP clients would turn DELETE /shop/items/.. into DELETE /shop/, which erases everything.
    refuse(
        matches(ids, r"^\.\.?$"),
        "cannot be an id, since no URL can name it. Leave the cell empty if the id is unknown",
    )
    return ids


def without_placeholders(text: pa.Array) -> pa.Array:
    """`N/A` and its like say that a number is unknown. In a string they may be a real value."""
    return _null_where(pc.is_in(text, pa.array(_PLACEHOLDERS)), text)


def plain_numbers(text: pa.Array) -> pa.Array:
    """`1,234.5` and `1.234,5` as `1234.5`, if the column shows which mark is the decimal one."""
    if not share(matches(text, rf"[,{_GROUP_SPACE}]")):
        return text
    readings = []
    for decimal, grouping in ((".", ","), (",", ".")):
        marks = f"[{grouping}{_GROUP_SPACE}]"
        number = rf"^[+-]?(\d*|[1-9]\d?\d?({marks}\d\d\d)+)([{decimal}]\d+)?([eE][+-]?\d+)?$"
        fits = matches(text, number)
        plain = pc.replace_substring(pc.replace_substring_regex(text, marks, ""), decimal, ".")
        readings.append((share(fits), pc.if_else(fits, plain, text)))
    (point_share, with_point), (comma_share, with_comma) = readings
    if point_share == comma_share:
        return pc.if_else(pc.equal(with_point, with_comma), with_point, text)
    return with_point if point_share > comma_share else with_comma


def as_numbers(cells: pa.Array) -> pa.Array:
    problem = "is not a number. Write numbers like 3, 4.5 or 1200"
    if pa.types.is_boolean(cells.type):
        cells = cells.cast(pa.int8())
    numbers = cast(plain_numbers(without_placeholders(as_text(cells))), pa.float64(), problem)
    refuse(pc.invert(pc.less(pc.abs(numbers), 1e30)), problem)
    return numbers


@dataclass
class TimeStyle:
    """How a column writes its times. What one batch of cells settles holds for the later ones."""

    day_first: bool | None = None
    spreadsheet_days: bool | None = None


def as_times(cells: pa.Array, style: TimeStyle | None = None) -> pa.Array:
    """Microseconds since 1970. A time without a zone is taken as UTC."""
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        zone = getattr(cells.type, "tz", None)
        return cells.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64())
    style = style or TimeStyle(spreadsheet_days=False)
    text = without_placeholders(as_text(cells))
    for compact, spelled in (
        (_COMPACT_DATE + "$", r"\1-\2-\3"),
        (_COMPACT_DATE + r"([0-2]\d)([0-5]\d)([0-5]\d)$", r"\1-\2-\3T\4:\5:\6"),
    ):
        if share(matches(text, compact)) == 1:
            text = pc.replace_substring_regex(text, compact, spelled)
    is_number = matches(text, _NUMBER)
    numbers = _null_where(pc.invert(is_number), text).cast(pa.float64())
    epochs = _from_epoch(_without_spreadsheet_days(numbers, style))
    return pc.coalesce(epochs, _from_calendar(_null_where(is_number, text), style))


def _without_spreadsheet_days(numbers: pa.Array, style: TimeStyle) -> pa.Array:
    """A spreadsheet that loses a date's format leaves the days since 1900."""
    low, high = _SPREADSHEET_DAYS
    fits = pc.and_(pc.greater(numbers, low), pc.less(numbers, high))
    if style.spreadsheet_days is None and numbers.null_count < len(numbers):
        style.spreadsheet_days = share(fits) == 1
    if not style.spreadsheet_days:
        return numbers
    seconds = pc.round(pc.multiply(pc.subtract(numbers, _SPREADSHEET_1970), 86_400))
    return pc.if_else(fits, seconds, numbers)


def _from_epoch(numbers: pa.Array) -> pa.Array:
    microseconds = pc.multiply(numbers, 1e6)
    for unit in (1e3, 1e6, 1e9):
        is_smaller_unit = pc.greater_equal(pc.abs(numbers), _LAST_SECOND * unit / 1e3)
        microseconds = pc.if_else(is_smaller_unit, pc.multiply(numbers, 1e6 / unit), microseconds)
    refuse(pc.greater(pc.abs(microseconds), _LAST_SECOND * 1e6), _TIME_ADVICE)
    return pc.round(microseconds).cast(pa.int64(), safe=False)


def _from_calendar(text: pa.Array, style: TimeStyle) -> pa.Array:
    if text.null_count == len(text):
        return pa.nulls(len(text), pa.int64())
    if share(matches(text, _ISO_START)) == 1 and not share(matches(text, "[Mm]$")):
        return _from_iso(text)
    is_afternoon = matches(text, r"(?i) (0?[1-9]|1[0-2]):[\d:.]+ ?pm$")
    text = pc.replace_substring_regex(text, r"(?i) 12(:[\d:.]+ ?[ap]m)$", r" 0\1")
    text = pc.replace_substring_regex(text, r"(?i)(:\d\d) ?[ap]m$", r"\1")
    times = _from_iso(_with_iso_dates(text, style))
    return pc.if_else(is_afternoon, pc.add(times, _HALF_A_DAY), times)


def _with_iso_dates(text: pa.Array, style: TimeStyle) -> pa.Array:
    rewrites = [
        (r"^(\d{4})[/.](\d\d?)[/.](\d\d?)", r"\1-\2-\3"),
        (r"^(\d\d?)\.(\d\d?)\.(\d{4}),?", r"\3-\2-\1"),  # with points, the day is always first
        (_YEAR_LAST, r"\3-\2-\1" if _is_day_first(text, style) else r"\3-\1-\2"),
    ]
    if share(matches(text, "[A-Za-z]{3}")):
        for number, month in enumerate(_MONTHS, start=1):
            rewrites += [
                (rf"(?i)^(\d\d?)[ -]{month}[a-z]*[ -](\d{{4}}),?", rf"\2-{number}-\1"),
                (rf"(?i)^{month}[a-z]* (\d\d?),? (\d{{4}}),?", rf"\2-{number}-\1"),
            ]
    for pattern, replacement in (*rewrites, *_ZERO_PADDING):
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _is_day_first(text: pa.Array, style: TimeStyle) -> bool | None:
    is_year_last = matches(text, _YEAR_LAST)
    if style.day_first is None and share(is_year_last):
        day_first = share(matches(text, rf"^{_NO_MONTH}[/-]\d\d?[/-]\d{{4}}"))
        month_first = share(matches(text, rf"^\d\d?[/-]{_NO_MONTH}[/-]\d{{4}}"))
        if day_first == month_first:
            refuse(is_year_last, "could have its day or its month first. Say which with dayFirst")
        style.day_first = day_first > month_first
    return style.day_first


def _from_iso(text: pa.Array) -> pa.Array:
    text = pc.replace_substring_regex(text, r" ?UTC$", "Z")
    text = pc.replace_substring_regex(text, r"(\.\d{6})\d+", r"\1")
    has_zone = matches(text, _ZONE)
    zoned = cast(_null_where(pc.invert(has_zone), text), pa.timestamp("us", "UTC"), _TIME_ADVICE)
    local = cast(_null_where(has_zone, text), pa.timestamp("us"), _TIME_ADVICE)
    return pc.coalesce(zoned.cast(pa.int64()), local.cast(pa.int64()))
