"""Metrics of lists, named like `ndcg@10`, and errors of predicted ratings, which have no cutoff."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple, Self

import numpy as np

from recengine.arrays import Array
from recengine.errors import InvalidInputError, unknown_name

MAX_CUTOFF = 1000
COVERAGE = "coverage"
_CUTOFF_BESIDE_ERRORS = 10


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

# From each prediction's difference from the true rating. Lower is better.
ERRORS: dict[str, Callable[[Array], float]] = {
    "rmse": lambda misses: float(np.sqrt(np.square(misses).mean(dtype=float))),
    "mae": lambda misses: float(np.abs(misses).mean(dtype=float)),
}


class Metric(NamedTuple):
    name: str
    cutoff: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        name, _, cutoff = text.lower().replace("_", "-").partition("@")
        if name in ERRORS:
            if "@" in text:
                raise InvalidInputError(f"Write {name} without a list length: it scores no lists.")
            return cls(name)
        if name not in NAMES:
            raise unknown_name("metric", name, (*NAMES, *ERRORS))
        if not re.fullmatch(r"[1-9][0-9]{0,5}", cutoff) or int(cutoff) > MAX_CUTOFF:
            raise InvalidInputError(
                f"Write the metric with a list length from 1 to {MAX_CUTOFF}, as in {name}@10."
            )
        return cls(name, int(cutoff))

    def __str__(self) -> str:
        return self.name if self.is_error else f"{self.name}@{self.cutoff}"

    @property
    def is_error(self) -> bool:
        return self.name in ERRORS

    def score(self, values: Mapping[str, float]) -> float:
        """This metric's value, with an error negated, so that a search always seeks the highest."""
        return -values[str(self)] if self.is_error else values[str(self)]

    def with_siblings(self) -> list["Metric"]:
        """Every metric of lists at this cutoff."""
        return [Metric(name, self.cutoff or _CUTOFF_BESIDE_ERRORS) for name in NAMES]
