"""Walking through a source's rows, with faults and skipped rows reported by their place in it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from recengine.arrays import Array
from recengine.data.cells import CellError
from recengine.data.sources import Source
from recengine.errors import InvalidInputError

T = TypeVar("T")

_EXAMPLES = 3


@dataclass(frozen=True)
class Rows:
    """A batch of rows; `numbers` says where each stands in the source."""

    source: Source
    names: list[str]
    cells: pa.RecordBatch
    numbers: Array

    def __len__(self) -> int:
        return len(self.numbers)

    def where(self, keep: Array) -> "Rows":
        if keep.all():
            return self
        return Rows(self.source, self.names, self.cells.filter(keep), self.numbers[keep])

    def read(self, column: int, interpret: Callable[[pa.Array], T]) -> T:
        cells = self.cells.column(column)
        try:
            return interpret(cells)
        except CellError as error:
            [place] = self.source.locate([int(self.numbers[error.row])])
            text = str(cells[error.row].as_py() if cells[error.row].is_valid else "")
            raise InvalidInputError(
                f"In {place}, column {self.names[column]!r}: {text[:60]!r} {error.problem}."
            ) from None


def read_rows(source: Source, names: list[str]) -> Iterator[Rows]:
    start = 0
    for cells in source.batches():
        yield Rows(source, names, cells, np.arange(start, start + len(cells)))
        start += len(cells)


class SkippedRows:
    """Counts the rows that were left out, by reason, and remembers the first few."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, list[int]] = defaultdict(list)

    def add(self, reason: str, rows: Rows, skipped: Array) -> None:
        if skipped.any():
            self._counts[reason] += int(skipped.sum())
            examples = self._examples[reason]
            examples += rows.numbers[skipped][: _EXAMPLES - len(examples)].tolist()

    def report(self) -> list[dict[str, Any]]:
        return [
            {
                "reason": reason,
                "rows": count,
                "examples": self._source.locate(self._examples[reason]),
            }
            for reason, count in self._counts.items()
        ]
