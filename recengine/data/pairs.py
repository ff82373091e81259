"""The user-item matrix that most models learn from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from recengine.arrays import Array, offsets_of, owners_of, select_runs
from recengine.stored import Stored


@dataclass(frozen=True, eq=False)
class Pairs(Stored):
    """Sparse rows: each user's distinct items, least recent first, with a strength for each.

    One plain event has strength 1. Strength 0 means seen but not liked.
    """

    offsets: Array
    columns: Array
    strengths: Array
    width: int

    @classmethod
    def from_matrix(cls, matrix: sp.csr_matrix) -> "Pairs":
        offsets, columns = (
            matrix.indptr.astype(np.int64),
            matrix.indices.astype(np.int32, copy=False),
        )
        return cls(offsets, columns, matrix.data.astype(np.float32, copy=False), matrix.shape[1])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Array:
        lengths: Array = self.offsets[1:] - self.offsets[:-1]
        return lengths

    @property
    def rows(self) -> Array:
        return owners_of(self.offsets)

    @property
    def keys(self) -> Array:
        """One integer for each pair, equal for equal pairs."""
        return self.rows.astype(np.int64) * self.width + self.columns

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        return self.offsets, self.columns, self.strengths

    def sums(self, values: Array) -> Array:
        """Each row's sum of `values`, which has one for each pair."""
        sums, is_filled = np.zeros(len(self)), self.lengths > 0
        sums[is_filled] = np.add.reduceat(values, self.offsets[:-1][is_filled], dtype=float)
        return sums

    def spread(self, of_rows: Array) -> Array:
        """For each pair, its row's value."""
        return np.repeat(of_rows.astype(np.float32), self.lengths)

    def with_strengths(self, strengths: Array) -> "Pairs":
        return Pairs(self.offsets, self.columns, strengths, self.width)

    def take(self, rows: Array) -> "Pairs":
        offsets, cells = select_runs(self.offsets, rows)
        return Pairs(offsets, self.columns[cells], self.strengths[cells], self.width)

    def slice(self, start: int, stop: int) -> "Pairs":
        offsets = self.offsets[start : stop + 1]
        cells = np.s_[offsets[0] : offsets[-1]]
        return Pairs(offsets - offsets[0], self.columns[cells], self.strengths[cells], self.width)

    def among(self, columns: Array) -> "Pairs":
        """Only the marked columns, numbered anew."""
        kept, counts = self.where(columns[self.columns]), np.cumsum(columns, dtype=np.int32)
        return Pairs(kept.offsets, counts[kept.columns] - 1, kept.strengths, int(counts[-1]))

    def where(self, keep: Array) -> "Pairs":
        if np.count_nonzero(keep) == len(keep):  # quicker than all() on short rows
            return self
        offsets = offsets_of(keep)[self.offsets]
        return Pairs(offsets, self.columns[keep], self.strengths[keep], self.width)

    def liked(self) -> "Pairs":
        return self.where(self.strengths > 0)

    def latest(self, count: int) -> "Pairs":
        """At most the last `count` pairs of each row."""
        if len(self.columns) <= count or self.lengths.max() <= count:
            return self
        return self.where(self.offsets[self.rows + 1] - np.arange(len(self.columns)) <= count)

    @cached_property
    def transposed(self) -> "Pairs":
        """A row for each item, listing its users."""
        return Pairs.from_matrix(self.to_matrix().tocsc().T)

    def to_matrix(self) -> sp.csr_matrix:
        """Shares memory with these pairs, whose order SciPy's in-place methods would change."""
        return sp.csr_matrix((self.strengths, self.columns, self.offsets), (len(self), self.width))
