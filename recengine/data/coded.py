"""A long column as its distinct cells, so that each is held once and interpreted once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recengine.arrays import Array
from recengine.data.cells import CellError, as_text, is_text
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
        self._distinct = pa.array([], pa.int64())
        self._waiting: list[pa.Array] = []
        self._waiting_bytes = 0
        self._codes: list[pa.Array] = []
        self._type = pa.string()

    def add(self, rows: Rows) -> None:
        cells = rows.cells.column(self._column)
        if pa.types.is_nested(cells.type) or pa.types.is_boolean(cells.type):
            cells = rows.read(self._column, as_text)
        self._type = cells.type
        if self._distinct.type == pa.int64() and _are_plain_integers(cells):
            cells = cells.cast(pa.int64())  # which hash several times as fast as text
        elif self._distinct.type != cells.type:
            self._distinct = self._distinct.cast(cells.type) if self._codes else cells[:0]
            self._waiting = [earlier.cast(cells.type) for earlier in self._waiting]
        self._waiting.append(cells)
        self._waiting_bytes += cells.nbytes
        # The known cells are hashed again each time, so wait until they are the smaller part.
        if self._waiting_bytes > max(_WAITING_BYTES, 4 * self._distinct.nbytes):
            self._encode()

    def _encode(self) -> None:
        encoded = pa.chunked_array([self._distinct, *self._waiting]).dictionary_encode("encode")
        self._codes += [chunk.indices for chunk in encoded[len(self._distinct) :].chunks]
        self._distinct = encoded.chunks[-1].dictionary
        self._waiting, self._waiting_bytes = [], 0

    def finish(self, numbers: Array) -> Coded:
        if self._waiting:
            self._encode()
        codes, self._codes = np.concatenate(self._codes), []
        pa.default_memory_pool().release_unused()
        return Coded(self._source, self._column, self._distinct.cast(self._type), codes, numbers)


def _are_plain_integers(cells: pa.Array) -> bool:
    """Whether the cells are text that an integer gives back exactly."""
    if not (is_text(cells) and pc.all(pc.ascii_is_decimal(cells)).as_py()):
        return False
    lengths = pc.binary_length(cells)
    is_padded = pc.and_(pc.starts_with(cells, "0"), pc.greater(lengths, 1))
    return bool(pc.max(lengths).as_py() <= 18 and not pc.any(is_padded).as_py())
