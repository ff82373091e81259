"""Training that fills a table with each item's neighbours."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from recengine.algorithms.base import Trainer
from recengine.arrays import Array, offsets_of
from recengine.data.dataset import Dataset
from recengine.data.pairs import Pairs
from recengine.neighbours.index import Index
from recengine.parallel.pool import Pool
from recengine.scoring.neighbours import ItemNeighbourScorer

# Work is counted in multiplications.
_WORK_A_ROW = 2000
_WORK_A_PART = 10_000_000
_PARTS_A_STEP = 128


class TableTrainer(Trainer):
    """`rows` and `scales` describe each item as a query, and the index each as a neighbour."""

    def __init__(self, rows: Pairs, scales: Array, index: Index, pool: Pool) -> None:
        work = np.cumsum(rows.sums(index.holders.lengths.take(rows.columns)) + _WORK_A_ROW)
        cuts = np.flatnonzero(np.diff(work // _WORK_A_PART)) + 1
        self._parts = list(pairwise([0, *cuts.tolist(), len(rows)]))
        self.epochs = -(-len(self._parts) // _PARTS_A_STEP)
        index = replace(index, holders=shared(index.holders, pool), scales=pool.share(index.scales))
        self._search = partial(_search, shared(rows, pool), pool.share(scales), index)
        self._pool = pool
        self._found: list[Pairs] = []

    def step(self) -> None:
        self._found += self._pool.map(self._search, self._parts[len(self._found) :][:_PARTS_A_STEP])

    def export(self) -> ItemNeighbourScorer:
        found, size = self._found, self._found[0].width
        lengths = np.concatenate([part.lengths for part in found])
        neighbours = Pairs(
            offsets_of(np.pad(lengths, (0, size - len(lengths)))),
            np.concatenate([part.columns for part in found]),
            np.concatenate([part.strengths for part in found]),
            size,
        )
        return ItemNeighbourScorer(neighbours, neighbours.transposed)


def shared(rows: Pairs, pool: Pool) -> Pairs:
    offsets, columns, strengths = map(pool.share, rows.arrays)
    return Pairs(offsets, columns, strengths, rows.width)


def _search(rows: Pairs, scales: Array, index: Index, part: tuple[int, int]) -> Pairs:
    start, stop = part
    return index.nearest(rows.slice(start, stop), scales[start:stop], first_self=start)


def table_memory(data: Dataset, neighbours: int) -> int:
    """The table is held three times: in parts, joined, and transposed."""
    cells = len(data.items) * min(neighbours, len(data.items))
    return 28 * cells + 48 * data.event_count
