"""A long column as its distinct cells, so that each is held once and interpreted once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa

from recengine.arrays import Array
from recengine.data.cells import CellError, as_text
from recengine.data.rows import Rows, placed
from recengine.data.sources import Source

T = TypeVar("T")

_WAITING_BYTES = 16 << 20


@dataclass(frozen=True, eq=False)
class Coded:
    """The row at `numbers[n]` holds `distinct[codes[n]]`."""

    source: Source
    column: int
    distinct: pa.Array
    codes: Array
    numbers: Array

    @property
    def name(self) -> str:
        return self.source.names[self.column]

    def read(self, interpret: Callable[[pa.Array], T]) -> T:
        """Interpret the distinct cells. A fault is placed at the first row that holds its cell."""
        try:
            return interpret(self.distinct)
        except CellError as error:
            number = self.numbers[np.argmax(self.codes == error.row)]
            raise placed(error, self.source, self.column, self.distinct, number) from None

    def numbers_with(self, marked: Array) -> Array:
        """The numbers of the rows that hold the marked ones of the distinct cells."""
        numbers: Array = self.numbers[marked[self.codes]] if marked.any() else self.numbers[:0]
        return numbers

    def at(self, rows: Array) -> pa.Array:
        return self.distinct.take(self.codes[rows])


class Coder:
    def __init__(self, source: Source, column: int) -> None:
        self._source, self._column = source, column
        self._distinct = pa.array([], pa.string())
        self._waiting: list[pa.Array] = []
        self._waiting_bytes = 0
        self._codes: list[Array] = []

    def add(self, rows: Rows) -> None:
        cells = rows.cells.column(self._column)
        if pa.types.is_nested(cells.type) or pa.types.is_boolean(cells.type):
            cells = rows.read(self._column, as_text)
        self._waiting.append(cells)
        self._waiting_bytes += cells.nbytes
        # The known cells are hashed again each time, so wait until they are the smaller part.
        if self._waiting_bytes > max(_WAITING_BYTES, 4 * self._distinct.nbytes):
            self._encode()

    def _encode(self) -> None:
        known = [self._distinct] if self._codes else []
        encoded = pa.chunked_array(known + self._waiting).dictionary_encode("encode")
        self._distinct = encoded.chunk(0).dictionary
        codes = np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks])
        self._codes.append(codes[sum(map(len, known)) :])
        self._waiting, self._waiting_bytes = [], 0

    def finish(self, numbers: Array) -> Coded:
        if self._waiting:
            self._encode()
        codes, self._codes = np.concatenate(self._codes), []
        return Coded(self._source, self._column, self._distinct, codes, numbers)
