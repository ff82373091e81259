"""ALS on He et al.'s split of MovieLens 1M: each user's last item, ranked among 99 negatives.

Parameters are chosen on each user's latest training item. The test items are scored once.

python -m benchmarks.als_accuracy FOLDER
"""

import argparse
import itertools
from pathlib import Path

from benchmarks.ncf import Exam

FIXED = {"factors": 192, "iterations": 12}
ALPHAS = [2, 3.3, 5, 8]
REGULARIZATION_OVER_WEIGHT = [0.004, 0.0055, 0.007, 0.009]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    candidates = [
        FIXED | {"alpha": alpha, "regularization": round(share * (1 + alpha), 4)}
        for alpha, share in itertools.product(ALPHAS, REGULARIZATION_OVER_WEIGHT)
    ]
    params = Exam.validation(folder).choose("als", candidates)
    test = Exam.test(folder)
    test.report("popular")
    test.report("als", **params)


if __name__ == "__main__":
    main()
