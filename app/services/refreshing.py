"""Which of a database source's rows a refresh has yet to import.

Rows may still be added at the last time that was read, so that time is read again. Of its rows, those
are dropped whose user and item have no others than before; or a deleted user's would come back.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from operator import itemgetter

import pyarrow as pa

from app.infra.remote_postgres import Row, Rows
from app.services.import_records import Place

_BATCH_ROWS = 50_000
_DIGEST_BYTES = 12
_TIME, _IS_AT_BOOKMARK = -2, -1


class Refresh:
    def __init__(self, read: Rows, is_ordered: bool, earlier: Place | None) -> None:
        self._read, self._is_ordered, self._earlier = read, is_ordered, earlier
        self._untimed: list[Row] = []
        self._newest: list[Row] = []

    def batches(self) -> Iterator[pa.RecordBatch]:
        rows = self._new_rows() if self._is_ordered else self._read.rows
        while some := list(islice(rows, _BATCH_ROWS)):
            yield self._read.batch(some)

    def _new_rows(self) -> Iterator[Row]:
        for time, alike in groupby(self._read.rows, itemgetter(_TIME)):
            rows = list(alike)
            if time is None:
                self._untimed += rows
            else:
                self._newest = rows
            if self._earlier and (time is None or rows[0][_IS_AT_BOOKMARK]):
                rows = self._unseen(rows, self._earlier)
            yield from rows

    def _unseen(self, rows: list[Row], earlier: Place) -> list[Row]:
        starts = range(0, len(earlier.seen), _DIGEST_BYTES)
        seen = {earlier.seen[start : start + _DIGEST_BYTES] for start in starts}
        groups = self._by_digest(rows, earlier.bookmark["keys"])
        return [row for digest, group in groups.items() if digest not in seen for row in group]

    def _by_digest(self, rows: list[Row], keys: Sequence[str]) -> dict[bytes, list[Row]]:
        """Rows of one user and item stay together, since their amounts are summed."""
        columns = [n for n, name in enumerate(self._read.schema.names) if name.strip() in keys]
        groups = defaultdict(list)
        for row in rows:
            groups[tuple(row[column] for column in columns)].append(row)
        return {_digest(group): group for group in groups.values()}

    def place(self, feed: str, keys: Sequence[str]) -> Place | None:
        """Where the next refresh goes on, once every batch is read. `keys` name the id columns."""
        if not self._is_ordered:
            return None
        time = self._earlier.bookmark["time"] if self._earlier else None
        time = self._newest[0][_TIME] if self._newest else time
        seen = [*self._by_digest(self._untimed, keys), *self._by_digest(self._newest, keys)]
        return Place(feed, {"time": time, "keys": list(keys)}, b"".join(seen))


def _digest(rows: list[Row]) -> bytes:
    text = "\n".join(sorted(repr(row[:_IS_AT_BOOKMARK]) for row in rows))
    return hashlib.blake2b(text.encode(), digest_size=_DIGEST_BYTES).digest()
