"""Ranking metrics, named like `ndcg@10`. Higher is always better."""

import re
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from recengine.arrays import Array
from recengine.errors import InvalidInputError, unknown_name

MAX_CUTOFF = 1000
COVERAGE = "coverage"


def _places(hits: Array) -> Array:
    return np.arange(1, hits.shape[1] + 1)


def _ndcg(hits: Array, hidden: Array) -> Array:
    gains = 1 / np.log2(_places(hits) + 1)
    ideal = np.cumsum(gains)[np.minimum(hidden, len(gains)) - 1]
    return np.asarray((hits * gains).sum(axis=1) / ideal)


def _average_precision(hits: Array, hidden: Array) -> Array:
    precisions = np.cumsum(hits, axis=1) / _places(hits)
    return np.asarray((precisions * hits).sum(axis=1) / np.minimum(hidden, hits.shape[1]))


# From which of each list's K places hold a hidden item, and how many were hidden, to each list's value.
PER_LIST: dict[str, Callable[[Array, Array], Array]] = {
    "ndcg": _ndcg,
    "recall": lambda hits, hidden: hits.sum(axis=1) / hidden,
    "capped-recall": lambda hits, hidden: hits.sum(axis=1) / np.minimum(hidden, hits.shape[1]),
    "precision": lambda hits, hidden: hits.mean(axis=1),
    "map": _average_precision,
    "mrr": lambda hits, hidden: (hits / _places(hits)).max(axis=1),
    "hit-rate": lambda hits, hidden: hits.max(axis=1),
}
NAMES = (*PER_LIST, COVERAGE)


class Metric(NamedTuple):
    name: str
    cutoff: int

    @classmethod
    def parse(cls, text: str) -> Self:
        name, _, cutoff = text.lower().replace("_", "-").partition("@")
        if name not in NAMES:
            raise unknown_name("metric", name, NAMES)
        if not re.fullmatch(r"[1-9][0-9]{0,5}", cutoff) or int(cutoff) > MAX_CUTOFF:
            raise InvalidInputError(
                f"Write the metric with a list length from 1 to {MAX_CUTOFF}, as in {name}@10."
            )
        return cls(name, int(cutoff))

    def __str__(self) -> str:
        return f"{self.name}@{self.cutoff}"

    def with_siblings(self) -> list["Metric"]:
        """Every metric at this cutoff."""
        return [Metric(name, self.cutoff) for name in NAMES]
