"""Tables to read rows from: delimited text, Parquet and data frames."""

import csv
import io
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from pydantic import Field, field_validator

from recengine.errors import InvalidInputError
from recengine.options import Options

_SEPARATORS = ",;\t|"
_HEADER_SEARCH_LINES = 50
_BLOCK_BYTES = 4 << 20
_BATCH_ROWS = 1 << 18

_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"%PDF": "a PDF",
}


class ReadOptions(Options):
    """Columns with usual names, such as `user_id` or `Customer ID`, are found without these."""

    user_column: str | None = None
    item_column: str | None = None
    value_column: str | None = None
    """A rating if its name says so, otherwise a count or quantity."""
    timestamp_column: str | None = None
    type_column: str | None = None
    """Holds event names, such as `view` or `purchase`."""
    session_column: str | None = None
    separator: Annotated[str, Field(pattern=r"^[\t !#-~]$")] | None = None
    """One character. Without it, a comma, semicolon, tab or bar is found from the header."""
    encoding: str = "utf-8"
    day_first: bool | None = None
    """Whether 01/02/2024 is the first of February. Without it, a day above 12 must show which."""

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise ValueError("Not a known encoding; try utf-8, utf-16 or cp1252") from None
        return encoding


class Source(ABC):
    """A table that is read once, in batches."""

    def __init__(self, options: ReadOptions) -> None:
        self.options = options

    @abstractmethod
    def header(self, merit: Callable[[list[str]], int]) -> list[str]:
        """The column names. Where several rows could be them, the first with the most merit."""

    @abstractmethod
    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows below the header, which must have been found first."""

    def locate(self, rows: list[int]) -> list[str]:
        """Where a person finds these rows, counted from 0 over all batches."""
        return [f"row {row + 1}" for row in rows]


class FrameSource(Source):
    def __init__(self, frame: Any, options: ReadOptions) -> None:
        super().__init__(options)
        try:
            self._table = pa.table(frame)
        except (pa.ArrowException, TypeError, ValueError) as error:
            raise InvalidInputError(f"The table cannot be read: {error}") from None

    def header(self, merit: Callable[[list[str]], int]) -> list[str]:
        return list(self._table.column_names)

    def batches(self) -> Iterator[pa.RecordBatch]:
        yield from self._table.to_batches(_BATCH_ROWS)


class ParquetSource(Source):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(options)
        with _explained("Parquet"):
            self._file = pyarrow.parquet.ParquetFile(path)

    def header(self, merit: Callable[[list[str]], int]) -> list[str]:
        return list(self._file.schema_arrow.names)

    def batches(self) -> Iterator[pa.RecordBatch]:
        with _explained("Parquet"):
            yield from self._file.iter_batches(_BATCH_ROWS)


class TextSource(Source):
    """Arrow parses the rows. It knows no line numbers, so `csv` finds those when one is needed."""

    def __init__(self, path: Path, options: ReadOptions, compression: str | None) -> None:
        super().__init__(options)
        self._path, self._compression = path, compression
        self._separator, self._header_lines, self._width = ",", 0, 0

    def header(self, merit: Callable[[list[str]], int]) -> list[str]:
        with self._lines() as lines:
            top = list(itertools.islice(lines, _HEADER_SEARCH_LINES))
        for number, line in enumerate(top, start=1):
            if "\0" in line:
                raise InvalidInputError(
                    f"There is a NUL character on line {number}. Remove it or, if the file is "
                    "UTF-16 text, set encoding=utf-16-le."
                )
        candidates = [
            (number, separator, next(csv.reader([line], delimiter=separator)))
            for number, line in enumerate(top, start=1)
            for separator in self.options.separator or _SEPARATORS
            if line.strip()
        ]
        if not candidates:
            raise InvalidInputError("The file is empty.")
        self._header_lines, self._separator, names = max(
            candidates, key=lambda row: (merit(row[2]), -row[0], len(row[2]))
        )
        self._width = len(names)
        return [name.strip() for name in names]

    def batches(self) -> Iterator[pa.RecordBatch]:
        names = [str(number) for number in range(self._width)]
        read = pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=_BLOCK_BYTES,
            skip_rows=self._header_lines,
            column_names=names,
            encoding=self.options.encoding,
        )
        parse = pyarrow.csv.ParseOptions(
            delimiter=self._separator,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "skip" if self._is_blank([row.text]) else "error",
        )
        convert = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        spans_lines = False
        try:
            for batch in pyarrow.csv.open_csv(self._bytes(), read, parse, convert):
                spans_lines = spans_lines or any(_has_line_break(cells) for cells in batch.columns)
                yield batch
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if self._check_records():
                raise InvalidInputError(f"The file cannot be read as CSV: {error}") from None
        if spans_lines:  # Arrow lets a stray quote swallow the rows after it
            self._check_records()

    def locate(self, rows: list[int]) -> list[str]:
        records = itertools.islice(self._records(strict=False), max(rows, default=-1) + 1)
        lines = {row: line for row, (line, _) in enumerate(records) if row in rows}
        return [f"line {lines[row]}" for row in rows]

    def _bytes(self) -> pa.NativeFile:
        return pa.input_stream(str(self._path), compression=self._compression)

    @contextmanager
    def _lines(self) -> Iterator[Iterator[str]]:
        encoding = self.options.encoding
        stream = io.BufferedReader(self._bytes())
        with _explained("CSV"), io.TextIOWrapper(stream, encoding, newline="") as text:
            try:
                lines = iter(lambda: text.readline(_BLOCK_BYTES), "")
                yield (line.removeprefix("\ufeff") for line in lines)
            except UnicodeError:
                raise InvalidInputError(
                    f"The file is not {encoding} text. Set encoding to the one it was saved in, "
                    "such as encoding=cp1252 or encoding=utf-16."
                ) from None

    def _is_blank(self, cells: list[str]) -> bool:
        return not "".join(cells).replace(self._separator, "").strip()

    def _records(self, strict: bool) -> Iterator[tuple[int, list[str]]]:
        """Each row that Arrow reads, with the line that it starts on."""
        with self._lines() as lines:
            body = itertools.islice(lines, self._header_lines, None)
            reader = csv.reader(body, delimiter=self._separator, strict=strict)
            line = self._header_lines + 1
            try:
                for cells in reader:
                    if len(cells) == self._width or not self._is_blank(cells):
                        yield line, cells
                    line = self._header_lines + reader.line_num + 1
            except csv.Error as error:
                raise InvalidInputError(
                    f"The row that starts on line {line} cannot be read ({error}). Close its "
                    'quotes, and write a quote inside a quoted cell as "".'
                ) from None

    def _check_records(self) -> int:
        """Raise for the first malformed row; otherwise count the rows."""
        count = 0
        for count, (line, cells) in enumerate(self._records(strict=True), start=1):  # noqa: B007
            if len(cells) != self._width:
                raise InvalidInputError(
                    f"The row on line {line} has {len(cells)} cells, but the header has "
                    f"{self._width}. Complete the row, and put quotes around cells that hold "
                    f"{self._separator!r}."
                )
        return count


def _has_line_break(cells: pa.Array) -> bool:
    text = cells.buffers()[2].to_pybytes()
    return b"\n" in text or b"\r" in text


@contextmanager
def _explained(file_format: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, csv.Error) as error:
        raise InvalidInputError(
            f"The file is damaged or incomplete, and cannot be read as {file_format}: {error}"
        ) from None


def open_source(path: Path, options: ReadOptions) -> Source:
    """Choose the format by the file's first bytes, since an upload has no name."""
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1":
        return ParquetSource(path, options)
    if start in _OTHER_FORMATS:
        raise InvalidInputError(f"The file is {_OTHER_FORMATS[start]}. Save it as CSV or Parquet.")
    return TextSource(path, options, "gzip" if start.startswith(b"\x1f\x8b") else None)
