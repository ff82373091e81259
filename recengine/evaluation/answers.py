"""What a model answered on a fold, and the metrics of those answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recengine.arrays import Array
from recengine.evaluation.folds import Fold, is_among
from recengine.evaluation.metrics import COVERAGE, ERRORS, PER_LIST, Metric


@dataclass(frozen=True, eq=False)
class Answers:
    fold: Fold
    items: Array
    """A row for each of the fold's lists, best first, and -1 once nothing is left."""
    misses: Array | None = None
    """Each prediction less the hidden rating, if ratings were predicted."""

    @cached_property
    def hits(self) -> Array:
        hidden = self.fold.hidden
        keys = np.arange(len(self.items))[:, None] * hidden.width + self.items
        hits: Array = is_among(keys, hidden.keys) & (self.items >= 0)
        return hits

    @cached_property
    def _owners(self) -> tuple[Array, Array]:
        return np.unique(self.fold.users, return_inverse=True)

    def per_user(self, metric: Metric) -> tuple[Array, Array]:
        """The users, sorted, and each one's mean over their lists. Not for coverage or errors."""
        users, owners = self._owners
        values = PER_LIST[metric.name](self.hits[:, : metric.cutoff], self.fold.hidden.lengths)
        return users, np.bincount(owners, values) / np.bincount(owners)

    def value(self, metric: Metric) -> float:
        """A user with several lists counts once; each rating counts once."""
        if metric.is_error:
            assert self.misses is not None
            return ERRORS[metric.name](self.misses)
        if metric.name == COVERAGE:
            items, candidates = self.items[:, : metric.cutoff], self.fold.candidates
            offered = self.fold.hidden.width if candidates is None else candidates.sum()
            return float(np.count_nonzero(np.bincount(items[items >= 0])) / offered)
        return float(self.per_user(metric)[1].mean())

    def values(self, metrics: Sequence[Metric]) -> dict[str, float]:
        return {str(metric): self.value(metric) for metric in metrics}

    def report(self, asked: Sequence[Metric]) -> dict[str, float]:
        """Every metric at the first one's cutoff, and the others, as far as they were answered."""
        metrics = [*asked[0].with_siblings(), *map(Metric, ERRORS), *asked]
        has_errors, has_lists = self.misses is not None, self.items.shape[1] > 0
        return self.values([m for m in metrics if (has_errors if m.is_error else has_lists)])
