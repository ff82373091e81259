"""Walking through a source's rows, with faults reported by their place in it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recengine.arrays import Array
from recengine.data import limits
from recengine.data.cells import CellError, is_empty, is_text, marks, refuse
from recengine.data.questions import UnclearError
from recengine.data.sources import Source

T = TypeVar("T")


@dataclass(frozen=True)
class Rows:
    """A batch of rows; `numbers` says where each stands in the source."""

    source: Source
    cells: pa.RecordBatch
    numbers: Array

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def names(self) -> list[str]:
        return self.source.names

    def where(self, keep: Array) -> "Rows":
        if keep.all():
            return self
        return Rows(self.source, self.cells.filter(keep), self.numbers[keep])

    def without(self, skipped: Array, reason: str) -> "Rows":
        self.source.findings.skip(reason, self.numbers[skipped])
        return self.where(~skipped)

    def without_header(self, columns: list[int]) -> "Rows":
        """Joined files repeat their header, and printed tables underline it."""
        is_header = np.ones(len(self), bool)
        for column in columns:
            cells = self.cells.column(column)
            if not (is_text(cells) and is_header.any()):
                return self
            text = pc.ascii_trim(cells, " \t:")
            is_header &= marks(
                pc.or_(pc.equal(text, self.names[column]), pc.starts_with(text, "---"))
            )
        return self.without(is_header, "the header again, or a line under it")

    def read(self, column: int, interpret: Callable[[pa.Array], T]) -> T:
        cells = self.cells.column(column)
        try:
            return interpret(cells)
        except CellError as error:
            raise placed(error, self.source, column, cells, self.numbers[error.row]) from None


def placed(
    error: CellError, source: Source, column: int, cells: pa.Array, number: int
) -> UnclearError:
    text = str(cells[error.row].as_py() if cells[error.row].is_valid else "")
    place = f"{source.findings.place(number)}, column {source.names[column]!r}"
    return UnclearError(f"In {place}: {text[:60]!r} {error.problem}.", error.option, error.choices)


def read_rows(source: Source) -> Iterator[Rows]:
    """The rows below the header, but for blank ones."""
    count = 0
    for cells, numbers in source.batches():
        rows = _without_blanks(Rows(source, cells, numbers))
        for column in range(cells.num_columns):
            rows.read(column, _check_lengths)
        if source.most_rows and source.first_rows is None and len(rows):
            source.first_rows = rows.cells
        room = (source.most_rows or limits.MAX_ROWS + 1) - count
        if is_cut_short := len(rows) > room:
            rows = rows.where(np.arange(len(rows)) < room)
        count += len(rows)
        limits.check_rows(count)
        if len(rows):
            yield rows
        if is_cut_short:
            return
    source.is_read_whole = True


def _without_blanks(rows: Rows) -> Rows:
    is_blank = np.ones(len(rows), bool)
    for column in rows.cells.columns:
        is_blank &= is_empty(column)
        if not is_blank.any():
            return rows
    return rows.where(~is_blank)


def _check_lengths(cells: pa.Array) -> None:
    if is_text(cells) and cells.nbytes > limits.MAX_CELL_BYTES:
        refuse(
            pc.greater(pc.binary_length(cells), limits.MAX_CELL_BYTES),
            f"is longer than the {limits.MAX_CELL_BYTES:,} bytes that a cell may have",
        )
