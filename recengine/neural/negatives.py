"""The one sampler of items to train against. It needs no torch."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from recengine.arrays import Array
from recengine.data.pairs import Pairs

NO_ITEM = -1
_REDRAWS = 32


class NegativeSampler:
    """Draws an item in proportion to its number of rows in `pairs`, raised to `power`.

    An item in no row is never drawn, since it may only be new.
    """

    def __init__(self, pairs: Pairs, power: float, rng: np.random.Generator) -> None:
        self._pairs, self._power, self._rng = pairs, power, rng
        counts = np.bincount(pairs.columns, minlength=pairs.width)
        weights = np.where(counts > 0, counts.astype(float) ** power, 0)
        self.chances: Array = weights / weights.sum()
        self._items = np.flatnonzero(counts).astype(np.int32)
        self._bounds = np.cumsum(self.chances[self._items])[:-1]

    def draw(self, count: int) -> Array:
        """With replacement, and for nobody in particular."""
        if not self._power:
            return self._rng.choice(self._items, count)
        return self._items[np.searchsorted(self._bounds, self._rng.random(count))]

    def draw_unseen(self, rows: Array) -> Array:
        """For each of `rows`, which may repeat, an item that this row of `pairs` lacks.

        A row that has nearly every item may get `NO_ITEM`.
        """
        items = np.full(len(rows), NO_ITEM, np.int32)
        waiting = np.arange(len(rows))
        for _ in range(_REDRAWS):
            if not len(waiting):
                break
            drawn = self.draw(len(waiting))
            is_seen = self._seen[rows[waiting], drawn]
            items[waiting] = np.where(is_seen, NO_ITEM, drawn)
            waiting = waiting[is_seen]
        return items

    def softmax_shifts(self, items: Array, draws: int, shares: Array, targets: int) -> Array:
        """Added to these items' scores, they let a softmax over a sample stand for one over all.

        The sample is the distinct items among `draws` of this sampler and a batch's `targets`, of
        which each of `items` makes up its `shares` in the long run. An item's shift is minus the
        logarithm of its chance of being there; without it, popular items would be pushed down.
        """
        absent = (1 - self.chances[items]) ** draws * (1 - shares) ** targets
        shifts: Array = -np.log1p(-absent).astype(np.float32)
        return shifts

    @cached_property
    def _seen(self) -> sp.csr_array:
        pairs = self._pairs
        cells = np.ones(len(pairs.columns), bool), pairs.columns, pairs.offsets
        return sp.csr_array(cells, (len(pairs), pairs.width)).sorted_indices()
