"""Interpreting cells as times: microseconds since 1970, in UTC unless the cell names a zone."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from recengine.data.cells import (
    as_text,
    cast,
    matches,
    null_where,
    refuse,
    share,
    without_placeholders,
)
from recengine.data.date_formats import EPOCH_UNITS, date_pattern

_NUMBER = r"^[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?$"
_COMPACT = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:([0-2]\d)([0-5]\d)([0-5]\d)?)?$"
_ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d:[\d:.]+(Z|[+-][\d:]+)?)?$"
_ZONE = r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$"
_MARK = r"(?:[/-]|\. ?)"
_YEAR_LAST = rf"^(\d\d?){_MARK}(\d\d?){_MARK}(\d{{4}}|\d\d)\b\.?"
_NO_MONTH = r"(1[3-9]|[23]\d)"
# The starts of the names in English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTHS = (
    *("jan|jän|ene|gen", "feb|fév|fev", "mar|mär|mrz|maa|mrt", "apr|avr|abr", "may|mai|mag|mei"),
    *("jun|juin|giu", "jul|juil|lug", "aug|aoû|ago", "sep|set", "oct|okt|ott|out", "nov"),
    "dec|dez|déc|dic",
)
_SPREADSHEET_DAYS = (30_000, 60_000)  # from 1982 to 2064
_SPREADSHEET_1970 = 25_569
_HALF_A_DAY = 43_200_000_000
_LAST_SECOND = 1e11  # the year 5138; larger numbers count smaller units
_ADVICE = (
    "is not a time. Write epoch seconds or milliseconds, or ISO 8601 (2024-03-31T18:05:00Z), or "
    "describe it with dateFormat"
)


@dataclass
class TimeStyle:
    """How a column writes its times. What one batch of cells settles holds for the later ones."""

    day_first: bool | None = None
    date_format: str | None = None
    spreadsheet_days: bool | None = None
    is_compact: bool = False
    applied: dict[str, str] = field(default_factory=dict)
    """What was concluded from the cells, for the report."""


def as_times(cells: pa.Array, style: TimeStyle | None = None) -> pa.Array:
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        zone = getattr(cells.type, "tz", None)
        return cells.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64())
    style = style or TimeStyle(spreadsheet_days=False)
    text = as_text(cells)
    if style.date_format and style.date_format not in EPOCH_UNITS:
        return _from_calendar(_by_format(_known(text), style.date_format), style)
    if pc.all(pc.ascii_is_decimal(text)).as_py() is False:
        if (times := _from_uniform(text, style)) is not None:
            return times
        text = _known(text)
        is_number = matches(text, _NUMBER)
        if share(is_number) < 1:
            times = _from_calendar(null_where(is_number, text), style)
            return pc.coalesce(times, _from_numbers(null_where(pc.invert(is_number), text), style))
    return _from_numbers(text, style)


def _known(text: pa.Array) -> pa.Array:
    """MySQL writes an unknown time as zeros."""
    return without_placeholders(null_where(pc.starts_with(text, "0000-00-00"), text))


def _from_uniform(text: pa.Array, style: TimeStyle) -> pa.Array | None:
    """Most columns are in a form that Arrow reads by itself, ten times as fast."""
    first = text.drop_null()[:20]
    with suppress(pa.ArrowInvalid):
        if share(matches(first, _ISO)) == 1:
            zone = "UTC" if share(matches(first, _ZONE)) else None
            return text.cast(pa.timestamp("us", zone)).cast(pa.int64())
        if share(matches(first, r"^\d{9,11}(\.\d+)?$")) == 1:
            numbers = text.cast(pa.float64())
            return _from_epoch(null_where(pc.is_nan(numbers), numbers), style)
    return None


def _from_numbers(text: pa.Array, style: TimeStyle) -> pa.Array:
    if text.null_count == len(text):
        return pa.nulls(len(text), pa.int64())
    if not pc.all(pc.ascii_is_decimal(text)).as_py():
        refuse(
            matches(text, r"^\d([.,]\d{1,5})?E\+\d+$"),
            "is what a spreadsheet leaves of a time. Export the file again with this column as text",
        )
        text = pc.replace_substring(pc.replace_substring_regex(text, r"[.,]0+$", ""), ",", ".")
    numbers = text.cast(pa.float64())
    if not style.date_format and (times := _from_compact(numbers, style)) is not None:
        return times
    return _from_epoch(_without_spreadsheet_days(numbers, style), style)


def _from_compact(numbers: pa.Array, style: TimeStyle) -> pa.Array | None:
    """20240331 or 20240331180500, if most cells are such. The others are then no epoch times."""
    given = null_where(pc.equal(numbers, 0), numbers)
    digits = given.cast(pa.int64(), safe=False)
    some = digits.drop_null()[:100].cast(pa.string())
    if not (style.is_compact or share(matches(some, _COMPACT))):
        return None
    digits = digits.cast(pa.string())
    fits = matches(digits, _COMPACT)
    style.is_compact = style.is_compact or share(fits) > 0.5
    if not style.is_compact:
        return None
    refuse(pc.invert(fits), "is not written as YYYYMMDD, as the others are", "dateFormat")
    return _from_iso(
        pc.replace_substring_regex(pc.utf8_rpad(digits, 14, "0"), _COMPACT, r"\1-\2-\3T\4:\5:\6")
    )


def _without_spreadsheet_days(numbers: pa.Array, style: TimeStyle) -> pa.Array:
    """A spreadsheet that loses a date's format leaves the days since 1900."""
    if style.spreadsheet_days is False or style.date_format:
        return numbers
    low, high = _SPREADSHEET_DAYS
    fits = pc.and_(pc.greater(numbers, low), pc.less(numbers, high))
    style.spreadsheet_days = style.spreadsheet_days or share(fits) == 1
    if not style.spreadsheet_days:
        return numbers
    style.applied["spreadsheetDays"] = (
        "Numbers such as 45382 were read as a spreadsheet's days. If not, set dateFormat=seconds."
    )
    seconds = pc.round(pc.multiply(pc.subtract(numbers, _SPREADSHEET_1970), 86_400))
    return pc.if_else(fits, seconds, numbers)


def _from_epoch(numbers: pa.Array, style: TimeStyle) -> pa.Array:
    microseconds = pc.multiply(numbers, EPOCH_UNITS.get(style.date_format or "", 1e6))
    for unit in () if style.date_format else (1e3, 1e6, 1e9):
        is_smaller_unit = pc.greater_equal(pc.abs(numbers), _LAST_SECOND * unit / 1e3)
        if not share(is_smaller_unit):
            break
        microseconds = pc.if_else(is_smaller_unit, pc.multiply(numbers, 1e6 / unit), microseconds)
    refuse(pc.greater(pc.abs(microseconds), _LAST_SECOND * 1e6), _ADVICE, "dateFormat")
    return pc.round(microseconds).cast(pa.int64(), safe=False)


def _by_format(text: pa.Array, date_format: str) -> pa.Array:
    """With the year first. ISO 8601 may stand among the others, as a workbook's own dates do."""
    parts = pc.extract_regex(text, date_pattern(date_format))
    refuse(
        pc.and_(parts.is_null(), pc.invert(matches(text, _ISO))),
        f"does not fit the dateFormat {date_format}",
        "dateFormat",
    )
    part = dict(zip(parts.type.names, parts.flatten(), strict=True))
    year = part["year"] if "year" in part else _with_century(part["short_year"], "")
    month = part["month"]
    for number, names in enumerate(_MONTHS if share(pc.utf8_is_alpha(month)) else (), start=1):
        month = pc.replace_substring_regex(month, f"(?i)^({names}).*", str(number))
    clock = [part.get("rest", "")]
    if "hour" in part:
        clock = [part["hour"], ":", part.get("minute", "00"), ":", part.get("second", "00")]
        clock += [".", part.get("fraction", "0"), part.get("half", ""), part.get("zone", "")]
    joined = pc.binary_join_element_wise(year, "-", month, "-", part["day"], " ", *clock, "")
    return pc.coalesce(pc.ascii_rtrim_whitespace(joined), text)


def _with_century(text: pa.Array, after: str) -> pa.Array:
    text = pc.replace_substring_regex(text, rf"^([0-6]\d{after})\b", r"20\1")
    return pc.replace_substring_regex(text, rf"^([7-9]\d{after})\b", r"19\1")


def _from_calendar(text: pa.Array, style: TimeStyle) -> pa.Array:
    """Cut at the first colon, both halves have few distinct values, and only those are rewritten."""
    halves = pc.split_pattern(pc.binary_join_element_wise(text, "", ":"), ":", max_splits=1)
    heads, tails = (pc.list_element(halves, n).dictionary_encode() for n in (0, 1))
    _settle_order(heads, style)
    hours = _with_iso_dates(heads.dictionary, style).take(heads.indices)
    tail = pc.utf8_rtrim(tails.dictionary, ":")
    is_am, is_pm = (matches(tail, rf"(?i)\d\pZ?{half}\.?m\b").take(tails.indices) for half in "ap")
    for pattern, replacement in (
        (r"(?i)(\d)\pZ?[ap]\.?m\b\.?", r"\1"),
        (r"^(\d\d:\d\d),(\d)", r"\1.\2"),
        (r"(\.\d{6})\d+", r"\1"),
        # A zone's name may go only where an offset stands for it.
        (r"([+-][\d:]+|Z|UTC|GMT) ?(?:\(.*\)|\[.*\])$", r"\1"),
        (r" ?(Uhr|\((UTC|GMT)\))$", ""),
        (r" ?(?:UTC|GMT)? ?([+-][\d:]+)(?: [A-Z]{3,4})?$", r"\1"),
        (r" ?(UTC|GMT|z)$", "Z"),
        (r"^(.)", r":\1"),
    ):
        tail = pc.replace_substring_regex(tail, pattern, replacement)
    times = _from_iso(pc.binary_join_element_wise(hours, tail.take(tails.indices), ""))
    if not share(pc.or_(is_am, is_pm)):
        return times
    hour = pc.utf8_slice_codeunits(hours, -2)
    is_later = pc.and_(is_pm, pc.less(hour, "12")).cast(pa.int64())
    is_earlier = pc.and_(is_am, pc.equal(hour, "12")).cast(pa.int64())
    return pc.add(times, pc.multiply(pc.subtract(is_later, is_earlier), _HALF_A_DAY))


def _settle_order(heads: pa.Array, style: TimeStyle) -> None:
    dates = heads.dictionary
    is_year_last = matches(dates, _YEAR_LAST)
    if not share(is_year_last):
        return
    is_day_first, is_month_first = (
        pc.and_(is_year_last, matches(dates, pattern)).take(heads.indices)
        for pattern in (rf"^{_NO_MONTH}\D", rf"^\d\d?{_MARK}{_NO_MONTH}\D")
    )
    if style.day_first is None:
        _refuse_years_first(heads)
        day, month = (pc.index(shown, True).as_py() for shown in (is_day_first, is_month_first))
        if day == month:
            refuse(
                is_year_last.take(heads.indices),
                "could have its day or its month first. Say which with dayFirst or dateFormat",
                "dayFirst",
                ["true", "false"],
            )
        style.day_first = month < 0 or 0 <= day < month
        example = re.match(_YEAR_LAST, heads[day if style.day_first else month].as_py())
        style.applied["dayFirst" if style.day_first else "monthFirst"] = (
            f"Dates have their {'day' if style.day_first else 'month'} first, as "
            f"{example and example[0]} shows."
        )
    refuse(
        is_month_first if style.day_first else is_day_first,
        f"cannot have its {'day' if style.day_first else 'month'} first, as the column was taken "
        "to. Write all dates one way",
    )


def _refuse_years_first(heads: pa.Array) -> None:
    """In 24/03/15, either end may be the year. A year changes less often than a day."""
    short = pc.extract_regex(
        heads.dictionary, r"^(?P<first>\d\d)\D(?:0\d|1[0-2])\D(?P<last>[0-3]\d)\b"
    )
    first, last = (ends.drop_null().unique() for ends in short.flatten())
    if not short.null_count and pc.max(last).as_py() <= "31" and len(first) <= len(last):
        mark = heads.dictionary[0].as_py()[2]
        refuse(
            heads.is_valid(),
            "could have its year first or last. Say which with dateFormat",
            "dateFormat",
            [order.replace("/", mark) for order in ("DD/MM/YY", "MM/DD/YY", "YY/MM/DD")],
        )


def _with_iso_dates(text: pa.Array, style: TimeStyle) -> pa.Array:
    """A date and an hour, as `2024-03-31 18`."""
    rewrites = [
        (r"\pZ+", " "),
        (r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", r"\1-\2-\3 \4:\5:\6"),
        (r"^(\d{4})(?:[/年]|\. ?)(\d\d?)(?:[/月]|\. ?)(\d\d?)[日.]?", r"\1-\2-\3"),
        (_YEAR_LAST, r"\3-\2-\1" if style.day_first else r"\3-\1-\2"),
    ]
    if share(matches(text, r"\pL{3}")):
        rewrites.append((r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", ""))
        for number, names in enumerate(_MONTHS, start=1):
            month, day = rf"(?:{names})\pL*\.?", r"(\d\d?)(?:st|nd|rd|th|er|\.)?"
            year = r"(\d{4}|\d\d)\b"
            rewrites += [
                (rf"(?i)^{day}(?: de)?[ /-]?{month},?(?: de)?[ /-]?{year}", rf"\2-{number}-\1"),
                (rf"(?i)^{month}[ -]{day},?[ -](\d{{4}})", rf"\2-{number}-\1"),
            ]
    for pattern, replacement in rewrites:
        text = pc.replace_substring_regex(text, pattern, replacement)
    text = _with_century(text, r"-\d\d?-\d\d?")
    for pattern, replacement in (
        (r"(?:,| at| um| à| -)? (\d\d?)$", r" \1"),
        (r"^(\d{4})-(\d-)", r"\1-0\2"),
        (r"^(\d{4}-\d\d)-(\d($|[ T]))", r"\1-0\2"),
        (r"([ T])(\d)$", r" 0\2"),
    ):
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _from_iso(text: pa.Array) -> pa.Array:
    has_zone = matches(text, _ZONE)
    zoned, local = (
        cast(null_where(others, text), pa.timestamp("us", zone), _ADVICE, "dateFormat")
        for others, zone in ((pc.invert(has_zone), "UTC"), (has_zone, None))
    )
    return pc.coalesce(zoned.cast(pa.int64()), local.cast(pa.int64()))
