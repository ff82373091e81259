"""The neighbourhood models and EASE on He et al.'s split of MovieLens 1M.

python -m benchmarks.neighbours_accuracy FOLDER [ALGORITHM ...]
"""

import argparse
import itertools
from pathlib import Path
from typing import Any

from benchmarks.ncf import Exam

GRIDS: dict[str, dict[str, list[Any]]] = {
    "ease": {"regularization": [500, 1000, 2000, 4000]},
    "item-knn": {
        "neighbours": [30, 60, 100],
        "shrinkage": [0, 300],
        "weighting": ["tf-idf", "bm25"],
    },
    "user-knn": {"neighbours": [100, 300], "similarity": ["cosine", "pearson"]},
    "rp3beta": {"neighbours": [50, 150], "alpha": [0.4, 0.7], "beta": [0.4, 0.6]},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("algorithms", nargs="*", default=list(GRIDS))
    options = parser.parse_args()
    validation, test = Exam.validation(options.folder), Exam.test(options.folder)
    for algorithm in options.algorithms:
        grid = GRIDS[algorithm]
        points = itertools.product(*grid.values())
        candidates = [dict(zip(grid, point, strict=True)) for point in points]
        test.report(algorithm, **validation.choose(algorithm, candidates))


if __name__ == "__main__":
    main()
