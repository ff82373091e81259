"""The times of interactions, read batch by batch while their column shows how it writes them."""

import time
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recengine.arrays import Array
from recengine.data import cells
from recengine.data.histories import MICROSECONDS_A_DAY, NO_TIME
from recengine.data.questions import UnclearError
from recengine.data.rows import Rows
from recengine.data.sources import Source
from recengine.data.times import TimeStyle, as_times

_EARLY, _LATE = "(0?[1-9]|1[0-2])", r"(1[3-9]|[23]\d)"
_FORMS = {
    "early date": rf"^\d{{4}}-\d\d-{_EARLY}T",
    "late date": rf"^\d{{4}}-\d\d-{_LATE}T",
    "early text": rf"^{_EARLY}[/.-]{_EARLY}[/.-]",
    "late text": rf"^({_LATE}[/.-]{_EARLY}|{_EARLY}[/.-]{_LATE})[/.-]",
}


class EventTimes:
    def __init__(self, source: Source, column: int, clock: int | None) -> None:
        self._source, self._column, self._clock = source, column, clock
        self._style = TimeStyle(source.options.day_first, source.options.date_format)
        self._parts: list[Array | Rows] = []
        self._forms: set[str] = set()

    def add(self, rows: Rows) -> None:
        """Dates that read both ways wait, since any later row may settle them."""
        if self._source.description["format"] == "xlsx":
            text = cells.as_text(rows.cells.column(self._column))
            self._forms |= {
                n for n, form in _FORMS.items() if cells.share(cells.matches(text, form))
            }
        try:
            self._parts.append(self._read(rows))
        except UnclearError as error:
            if not error.choices:
                raise
            columns = [
                column if number in (self._column, self._clock) else pa.nulls(len(rows))
                for number, column in enumerate(rows.cells.columns)
            ]
            self._parts.append(
                Rows(rows.source, pa.record_batch(columns, rows.names), rows.numbers)
            )

    def finish(self) -> Array:
        parts, self._parts = self._parts, []
        times = np.concatenate([self._read(p) if isinstance(p, Rows) else p for p in parts])
        if 0 <= times.max() < 365 * MICROSECONDS_A_DAY:
            self._style.applied["smallTimes"] = (
                "Every time is in 1970, so only their order means anything. If the column holds "
                "no times, set timestampColumn to nothing."
            )
        if times.max() > time.time() * 1e6 + MICROSECONDS_A_DAY:
            self._style.applied["futureTimes"] = (
                f"Some times lie ahead, up to {np.datetime64(int(times.max()), 'us').astype('M8[D]')}. "
                "If they are written another way, set dateFormat."
            )
        self._check_conversion()
        for rule, message in self._style.applied.items():
            self._source.findings.apply(rule, message, self._source.names[self._column])
        return times

    def _check_conversion(self) -> None:
        """A spreadsheet of another country converts 01/02 wrongly, and leaves 13/02 as text."""
        if self._forms != {"early date", "late text"}:
            return
        message = (
            f"In the column {self._source.names[self._column]!r}, only days above 12 are text, so "
            "the spreadsheet has probably swapped day and month in the other cells."
        )
        if self._source.options.day_first is None and not self._source.options.date_format:
            advice = "Send the file that it was made from or, if its dates are right, set dayFirst."
            raise UnclearError(f"{message} {advice}", "dayFirst")
        self._style.applied["convertedDates"] = message

    def _read(self, rows: Rows) -> Array:
        clocks = None if self._clock is None else rows.read(self._clock, _as_clocks)
        return rows.read(self._column, partial(self._as_times, clocks=clocks))

    def _as_times(self, column: pa.Array, clocks: pa.Array | None) -> Array:
        if clocks is not None:
            dates = pc.replace_substring_regex(cells.as_text(column), r"[T ]00:00:00(\.0+)?$", "")
            column = pc.coalesce(pc.binary_join_element_wise(dates, clocks, " "), dates)
        times = as_times(column, self._style)
        cells.refuse(
            pc.less(times, 0), "is before 1970. Leave the cell empty if the time is unknown"
        )
        filled: Array = times.fill_null(NO_TIME).to_numpy()
        return filled


def _as_clocks(column: pa.Array) -> pa.Array:
    clocks = cells.without_placeholders(cells.as_text(column))
    cells.refuse(
        pc.invert(cells.matches(clocks, r"^\d\d?:\d\d")),
        "is not a time of day to go with the date. Choose one column with timestampColumn",
        "timestampColumn",
    )
    return clocks
