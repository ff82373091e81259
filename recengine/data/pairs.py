"""The user-item matrix that most models learn from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from recengine.arrays import Array, offsets_of, owners_of


@dataclass(frozen=True, eq=False)
class Pairs:
    """Sparse rows: each user's distinct items, least recent first, with a strength for each.

    One plain event has strength 1. Strength 0 means seen but not liked.
    """

    offsets: Array
    columns: Array
    strengths: Array
    width: int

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
        by_column = self.to_matrix().tocsc()
        offsets = by_column.indptr.astype(np.int64)
        rows = by_column.indices.astype(np.int32, copy=False)
        return Pairs(offsets, rows, by_column.data, len(self))

    def to_matrix(self) -> sp.csr_matrix:
        """Shares memory with these pairs, whose order SciPy's in-place methods would change."""
        return sp.csr_matrix((self.strengths, self.columns, self.offsets), (len(self), self.width))
