"""Searching many sparse rows for those most similar to others."""

from dataclasses import dataclass

import numpy as np

from recengine.arrays import Array
from recengine.data.pairs import Pairs
from recengine.kernels.similarity import add_products, find_nearest
from recengine.stored import Stored


def product(rows: Pairs, matrix: Pairs) -> Array:
    """Of two sparse matrices, as a dense one."""
    sums = np.zeros((len(rows), matrix.width), np.float32)
    add_products(*rows.arrays, *matrix.arrays, sums)
    return sums


def scales_of(rows: Pairs, centred: bool = False) -> Array:
    """Each row's norm and centre, which make a dot product a cosine, or if `centred` a correlation.

    The correlation is over all columns, with zero in the missing ones.
    """
    centres = rows.sums(rows.strengths) / np.sqrt(rows.width) if centred else np.zeros(len(rows))
    norms = np.sqrt(np.maximum(rows.sums(rows.strengths**2) - centres**2, 0))
    return np.column_stack([norms, centres]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Index(Stored):
    """The similarity of two rows is (dot product - centre * centre) / (norm * norm + shrinkage)."""

    holders: Pairs
    """The indexed rows, transposed."""
    scales: Array
    shrinkage: float
    neighbours: int

    def nearest(self, rows: Pairs, scales: Array, first_self: int = -1) -> Pairs:
        """Each row's neighbours, in no order, with their similarities. All of those are positive.

        If `rows` are a run of the indexed rows, `first_self` says where it starts, so that none is
        its own neighbour.
        """
        width = self.holders.width
        most = len(rows) * min(self.neighbours, width)
        offsets = np.empty(len(rows) + 1, np.int64)
        columns, similarities = np.empty(most, np.int32), np.empty(most, np.float32)
        find_nearest(
            *(*rows.arrays, scales, *self.holders.arrays, self.scales),
            *(self.shrinkage, self.neighbours, first_self),
            *(np.zeros(width, np.float32), np.empty(width + 1, np.int64)),
            *(offsets, columns, similarities),
        )
        return Pairs(offsets, columns[: offsets[-1]], similarities[: offsets[-1]], width)
