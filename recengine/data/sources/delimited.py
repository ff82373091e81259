"""CSV and its relatives. Arrow parses the rows, a block of whole lines at a time."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from recengine.arrays import Array, offsets_of
from recengine.data import limits
from recengine.data.questions import UnclearError
from recengine.data.read_options import ReadOptions
from recengine.data.sources.base import Batch, Merit, Source
from recengine.data.sources.headers import Header, Top, adopt, find_header, rows_to_search
from recengine.data.sources.text import Text
from recengine.errors import InvalidInputError
from recengine.spreadsheets import is_all_marked, unescaped

# Of those that fit equally well, the first is the least likely to be there by chance.
_SEPARATORS = ("::", "\t", ";", "|", ",", " ")
_STAND_IN = "\x1f"  # for a longer separator, since Arrow takes only one byte
_NOTE = re.compile(r'"?(#|//|--|```|\(|\S+ +\S)')

csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.MAX_ROW_CHARACTERS))


@dataclass(frozen=True)
class _Parsed:
    """A block's rows. `starts` has the first line of each, misfits included, from 0."""

    cells: pa.RecordBatch
    starts: Array
    misfits: list[pyarrow.csv.InvalidRow]


class DelimitedSource(Source):
    file_options = ("encoding", "separator", "quotes", "header")

    def __init__(self, text: Text, options: ReadOptions, description: dict[str, Any]) -> None:
        super().__init__(options, {"format": "csv"} | description, "line")
        text.report_guess(self.findings)
        self._text, self._quotes = text, options.quotes is not False
        self._separator, self._first_line = ",", 1
        self._is_spaced = self._is_marked = self._is_single_quoted = False

    def _find_names(self, merit: Merit) -> list[str]:
        start = self._start()
        readings: list[tuple[tuple[float, ...], str, Header, Top]] = []
        for separator in [self.options.separator] if self.options.separator else _SEPARATORS:
            is_tried = separator in (self.options.separator, ",") or separator in start
            if separator == " " and any(rank[0] for rank, *_ in readings):
                break  # `Product ID` is one name
            if is_tried and (top := self._top(start, separator)):
                header = find_header(top, merit, self.options)
                fit = _fit(header, top)
                if separator != " " or fit == 1 or self.options.separator:
                    rank = header.merit if header.merit > 1 else 0, fit, len(header.names) > 1
                    readings.append(((*rank, fit or separator == ","), separator, header, top))
        if not readings:
            raise InvalidInputError("The file is empty.")
        _, self._separator, header, top = max(readings, key=lambda reading: reading[0])
        self.description["separator"] = self._separator
        names = adopt(header, top, self)
        if "\n" not in start and (header.is_present or len(names) > limits.MAX_COLUMNS):
            raise InvalidInputError(
                "The file is one line, so it has no rows. curl -d removes line breaks: send the "
                "file with --data-binary @FILE."
            )
        lines = start.split("\n", top[-1][0])
        self._is_spaced = f'{self._separator} "' in lines[top[max(header.body - 1, 0)][0] - 1]
        self._is_spaced |= all(f"{self._separator} " in lines[line - 1] for line, _ in top[-9:])
        self._first_line = top[header.body][0] if header.body < len(top) else 0
        self._is_single_quoted = all(re.fullmatch("'.*'", name) for name in names)
        if self._is_single_quoted:
            return [name[1:-1] for name in names]
        self._is_marked = is_all_marked(names)
        return [name[1:] for name in names] if self._is_marked else names

    def _start(self) -> str:
        """Enough whole lines to find the header in."""
        start = ""
        with closing(self._text.blocks()) as blocks:
            for block in blocks:
                start += block
                if len(start) > limits.MAX_ROW_CHARACTERS:
                    if "\n" not in start:
                        raise _too_long(1)
                    return start[: start.rindex("\n") + 1]
                if start.strip().count("\n") > 2 * rows_to_search(self.options):
                    break
        return start

    def _top(self, start: str, separator: str) -> Top:
        mark = _one_byte(separator)
        reader = csv.reader(
            (line.replace(separator, mark) for line in io.StringIO(start)),
            delimiter=mark,
            quoting=csv.QUOTE_MINIMAL if self._quotes else csv.QUOTE_NONE,
            skipinitialspace=mark != " ",
        )
        top: Top = []
        line, most = 1, rows_to_search(self.options)
        for cells in itertools.takewhile(lambda _: len(top) < most, reader):
            if "".join(cells).strip():
                top.append((line, [cell.strip() for cell in cells[: 10 * limits.MAX_COLUMNS]]))
            line = reader.line_num + 1
        return top

    def batches(self) -> Iterator[Batch]:
        if not self._first_line:
            return
        line, rest = 1, ""
        for block in itertools.chain(self._text.blocks(), [None]):
            if block is None:
                whole, rest = rest + "\n", ""
            else:
                rest += block
                end = rest.rfind("\n") + 1
                whole, rest = rest[:end], rest[end:]
            if line < self._first_line:
                *above, whole = whole.split("\n", self._first_line - line)
                line += len(above)
            if whole:
                batch, line, unfinished = self._read(whole, line, is_last=block is None)
                rest = unfinished + rest
                yield batch
            if len(rest) > limits.MAX_ROW_CHARACTERS:
                raise _too_long(line)

    def _read(self, text: str, line: int, is_last: bool) -> tuple[Batch, int, str]:
        """The rows in these lines, the next line, and the text of a row whose quotes go on."""
        separator, unfinished = self._separator, ""
        if self._is_spaced and self._quotes and '"' in text:
            text = re.sub(f'({re.escape(separator)}) +"(?!")', r'\1"', text)
        parsed = self._parse(text)
        spans = np.diff(parsed.starts)
        if parsed.misfits or spans.max() > 1:
            lines = text.split("\n")
            if spans[-1] > 1:
                start = int(parsed.starts[-2])
                if is_last:
                    raise _stray_quote(line + start)
                unfinished, lines = "\n".join(lines[start:]), [*lines[:start], ""]
            for row in np.flatnonzero(spans[:-1] > 1).tolist():
                start, stop = parsed.starts[row : row + 2]
                self._check_quotes(lines[start:stop], line + start)
            if parsed.misfits or unfinished:
                self._mend(lines, parsed, line, is_last)
                parsed = self._parse("\n".join(lines))
        cells = self._restored(parsed.cells[:-1], text, line + parsed.starts[:-2])
        return (cells, line + parsed.starts[:-2]), line + int(parsed.starts[-2]), unfinished

    def _parse(self, text: str) -> _Parsed:
        """With an empty line added as the last row, which only an open quote can swallow."""
        mark, misfits = _one_byte(self._separator), []

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            misfits.append(row)
            return "skip"

        data = (text if mark == self._separator else text.replace(self._separator, mark)) + "\n"
        names = [str(number) for number in range(len(self.names))]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.scalar(data, pa.string()).as_buffer()),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=1 << 30, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=mark,
                quote_char='"' if self._quotes else False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
        cells = pa.record_batch([column.combine_chunks() for column in table.columns], names)
        spans = np.ones(len(cells) + len(misfits), np.int64)
        if '"' in data and len(spans) != data.count("\n"):
            fits = np.ones(len(spans), bool)
            for row in misfits:
                fits[row.number - 1] = False
                spans[row.number - 1] += row.text.count("\n")
            spans[fits] += sum(pc.count_substring(c, "\n").to_numpy() for c in cells.columns)
        return _Parsed(cells, offsets_of(spans), misfits)

    def _check_quotes(self, lines: list[str], line: int) -> None:
        """Arrow lets a stray quote swallow the rows up to the next one."""
        mark = re.escape(_one_byte(self._separator))
        cell = rf'(?:"(?:[^"]++|"")*+" *|[^"{mark}\n][^{mark}\n]*+|)'
        row = "\n".join(lines).replace(self._separator, _one_byte(self._separator))
        if not re.fullmatch(f"{cell}(?:{mark}{cell})*+", row):
            raise _stray_quote(line)

    def _mend(self, lines: list[str], parsed: _Parsed, line: int, is_last: bool) -> None:
        """Blank the misfits that are not data, and complete those that only end early."""
        notes, short = [], []
        for row in parsed.misfits:
            start, stop = parsed.starts[row.number - 1 : row.number + 1].tolist()
            if stop >= len(lines):
                continue  # it goes on in the next block
            count, width = row.actual_columns, row.expected_columns
            if not row.text.replace(_one_byte(self._separator), "").strip(' \t\xa0"\x1a'):
                lines[start:stop] = [""] * (stop - start)
            elif row.text.startswith("# ") or (count == 1 and self._is_note(row.text)):
                lines[start:stop] = [""] * (stop - start)
                notes.append(line + start)
            elif 1 < count < width and not is_last:  # without a line end, it may be cut off
                lines[stop - 1] += self._separator * (width - count)
                short.append(line + start)
            else:
                raise InvalidInputError(
                    f"The row on line {line + start} has {count} cells, but the header has "
                    f"{width}. Complete the row, and put quotes around cells that hold "
                    f"{self._separator!r}."
                )
        self.findings.skip("a note, not a row", np.array(notes))
        message = "Rows with fewer cells than the header were taken to end in empty ones."
        self.findings.apply("shortRows", message, numbers=np.array(short))

    def _is_note(self, text: str) -> bool:
        """Not a row of data that was written with another separator, or all in quotes."""
        is_row = any(text.count(mark) >= len(self.names) - 1 for mark in _SEPARATORS[:-1])
        return bool(_NOTE.match(text)) and not is_row

    def _restored(self, cells: pa.RecordBatch, text: str, lines: Array) -> pa.RecordBatch:
        columns = cells.columns
        if _one_byte(self._separator) != self._separator and '"' in text:
            columns = [pc.replace_substring(c, _STAND_IN, self._separator) for c in columns]
        if self._is_single_quoted:
            columns = [pc.replace_substring_regex(c, r"^ *'(.*)' *$", r"\1") for c in columns]
        elif "'" in text:
            for number, column in enumerate(columns):
                columns[number] = unescaped(column, self._is_marked)
                self.findings.apply(
                    "apostrophes",
                    "The apostrophe that keeps a spreadsheet from running a cell was removed.",
                    self.names[number],
                    lines[pc.not_equal(column, columns[number]).to_numpy(zero_copy_only=False)],
                )
        return pa.record_batch(columns, cells.schema.names)


def _one_byte(separator: str) -> str:
    return separator if len(separator.encode()) == 1 else _STAND_IN


def _fit(header: Header, top: Top) -> float:
    """The part of the rows that a separator divides into the header's columns."""
    width, body = len(header.names), top[header.body :]
    return sum(len(cells) == width > 1 for _, cells in body) / max(len(body), 1)


def _stray_quote(line: int) -> UnclearError:
    return UnclearError(
        f"The row that starts on line {line} has a stray quote. Close its quotes, and write a "
        'quote inside a quoted cell as "". If no cell is quoted, set quotes=false.',
        "quotes",
        ["false"],
    )


def _too_long(line: int) -> InvalidInputError:
    return InvalidInputError(
        f"The row at line {line} is longer than the {limits.MAX_ROW_CHARACTERS:,} characters "
        "allowed. Look for a stray quote, or for missing line ends."
    )
