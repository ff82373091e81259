"""Tables whose columns have names and types: query results, data frames and Parquet."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from recengine.data import limits
from recengine.data.read_options import ReadOptions
from recengine.data.sources.base import Batch, Merit, Source
from recengine.data.sources.packing import Packed
from recengine.errors import InvalidInputError

_BATCH_ROWS = 1 << 16
_MAX_BATCH_BYTES = 1 << 30


class BatchSource(Source):
    """Record batches that are consumed once, such as those of a database query."""

    def __init__(
        self, names: list[str], batches: Iterable[pa.RecordBatch], options: ReadOptions
    ) -> None:
        super().__init__(options, {"format": "table"}, "row")
        self._names, self._batches = names, batches

    def _find_names(self, merit: Merit) -> list[str]:
        return self._names

    def batches(self) -> Iterator[Batch]:
        return _numbered(self._batches)


class FrameSource(BatchSource):
    def __init__(self, frame: Any, options: ReadOptions) -> None:
        try:
            table = pa.table(frame)
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            raise InvalidInputError(f"The table cannot be read: {error}") from None
        super().__init__(table.column_names, table.to_batches(_BATCH_ROWS), options)


class ParquetSource(Source):
    def __init__(self, packed: Packed, options: ReadOptions) -> None:
        super().__init__(options, {"format": "parquet"} | packed.description, "row")
        self._packed = packed

    def _find_names(self, merit: Merit) -> list[str]:
        with self._packed.seekable() as file:
            metadata = pyarrow.parquet.read_metadata(file)
            limits.check_rows(metadata.num_rows)
            groups = (metadata.row_group(n) for n in range(metadata.num_row_groups))
            limits.check_unpacked(sum(group.total_byte_size for group in groups), file.seek(0, 2))
            self._schema = metadata.schema.to_arrow_schema()
        return list(self._schema.names)

    def batches(self) -> Iterator[Batch]:
        return _numbered(self._read())

    def _read(self) -> Iterator[pa.RecordBatch]:
        """Text stays in its dictionaries until it is known to fit into memory."""
        text_types = (pa.string(), pa.large_string(), pa.binary())
        texts = [field.name for field in self._schema if field.type in text_types]
        unpacked = 0
        with self._packed.seekable() as file:
            parquet = pyarrow.parquet.ParquetFile(file, read_dictionary=texts, pre_buffer=False)
            for batch in parquet.iter_batches(self.most_rows or _BATCH_ROWS, use_threads=False):
                size = sum(_text_bytes(c) for c in batch.columns if pa.types.is_dictionary(c.type))
                unpacked += size
                limits.check_unpacked(unpacked, packed=unpacked)
                if size > _MAX_BATCH_BYTES:
                    raise InvalidInputError(
                        f"{len(batch):,} rows of the file unpack to more than the "
                        f"{_MAX_BATCH_BYTES >> 30} GiB allowed. Remove its longest column."
                    )
                yield batch


def _text_bytes(column: pa.Array) -> int:
    if pa.types.is_primitive(column.type.value_type):
        return 0
    return int(pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0)


def _numbered(batches: Iterable[pa.RecordBatch]) -> Iterator[Batch]:
    start = 1
    for batch in batches:
        columns = [_plain(column) for column in batch.columns]
        yield pa.record_batch(columns, batch.schema.names), np.arange(start, start + len(batch))
        start += len(batch)


def _plain(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.type == pa.uuid():
        return pa.array([value and str(value) for value in column.to_pylist()], pa.string())
    is_text = column.type in (pa.string_view(), pa.null())
    return column.cast(pa.string()) if is_text else column
