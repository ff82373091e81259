"""Every model with its defaults on MovieLens 100K, with a random tenth of the ratings hidden."""

import argparse
from pathlib import Path

import recengine
from benchmarks.rating_protocol import hold_out, read_movielens
from recengine.algorithms.registry import ALGORITHMS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    train, test = hold_out(read_movielens(parser.parse_args().folder, "ml-100k"))
    for name in ALGORITHMS:
        model = recengine.train(train, name, threads=1)
        print(
            f"{name:12} {recengine.evaluate(model, test, ['ndcg@10'])['ndcg@10']:.3f}", flush=True
        )


if __name__ == "__main__":
    main()
