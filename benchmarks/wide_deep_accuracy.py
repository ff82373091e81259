"""Wide & Deep on He et al.'s split of MovieLens 1M, on one thread.

python -m benchmarks.wide_deep_accuracy FOLDER
"""

import argparse
from pathlib import Path

from benchmarks.ncf import Exam

CANDIDATES = [{"threads": 1}, {"threads": 1, "factors": 128, "iterations": 30}]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    params = Exam.validation(folder).choose("wide-deep", CANDIDATES)
    Exam.test(folder).report("wide-deep", **params)


if __name__ == "__main__":
    main()
