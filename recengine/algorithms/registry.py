"""Every algorithm, by name."""

from typing import Any

from recengine.algorithms.als import ALS
from recengine.algorithms.base import Algorithm
from recengine.algorithms.cdl import CDL
from recengine.algorithms.content_knn import CONTENT_KNN
from recengine.algorithms.popular import POPULAR
from recengine.errors import unknown_name

_LISTED: list[Algorithm[Any]] = [
    POPULAR,
    ALS,
    CDL,
    CONTENT_KNN,
]

ALGORITHMS = {algorithm.name: algorithm for algorithm in _LISTED}


def find_algorithm(name: str) -> Algorithm[Any]:
    if name not in ALGORITHMS:
        raise unknown_name("algorithm", name, ALGORITHMS)
    return ALGORITHMS[name]
