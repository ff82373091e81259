"""Every model's NDCG@10 with its defaults on MovieLens 100K: with a random tenth of the ratings
hidden, and on the test part of the split that tuning uses by default, which is by time."""

import argparse
from pathlib import Path

import numpy as np

import recengine
from benchmarks.rating_protocol import hold_out, read_movielens
from recengine.algorithms.registry import ALGORITHMS
from recengine.evaluation.evaluator import score_fold
from recengine.evaluation.folds import Fold
from recengine.evaluation.metrics import Metric
from recengine.evaluation.splits import Split, make_folds
from recengine.parallel.pool import Pool


def ndcg(name: str, fold: Fold) -> float:
    model = recengine.train(fold.train, name, threads=1)
    return score_fold(model, fold, [Metric("ndcg", 10)], Pool())["ndcg@10"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    data = read_movielens(parser.parse_args().folder, "ml-100k")
    train, test = hold_out(data)
    at_random = Fold.of(train, test.histories, None, np.random.default_rng(0))
    by_time = make_folds(data, Split(), seed=0).test
    for name in ALGORITHMS:
        figures = f"random {ndcg(name, at_random):.3f}, time {ndcg(name, by_time):.3f}"
        print(f"{name:12} {figures}", flush=True)


if __name__ == "__main__":
    main()
