"""`biased-mf` and `fm` on MovieLens: RMSE, fm's hit rate among 99 negatives, and untuned lists.

Each model runs with its defaults, which were chosen on training data alone.

python -m benchmarks.ratings_accuracy FOLDER [biased-mf] [fm] [ncf] [lists]
"""

import argparse
from pathlib import Path

import recengine
from benchmarks.ncf import Exam
from benchmarks.rating_protocol import hold_out, measure, read_movielens

RATING_MODELS = {
    "biased-mf": [{"solver": "als"}, {"solver": "sgd"}, {"solver": "ccd++"}, {"periods": 10}],
    "fm": [{"loss": "rating", "solver": solver} for solver in ("sgd", "als", "mcmc")],
}
PARTS = [*RATING_MODELS, "ncf", "lists"]


def report_lists(folder: Path) -> None:
    split = hold_out(read_movielens(folder, "ml-100k"))
    models = ("popular", {}), ("biased-mf", {}), ("fm", {"loss": "rating"}), ("fm", {})
    for name, params in models:
        model = recengine.train(split.train, name, threads=1, **params)
        ndcg = recengine.evaluate(model, split.test, ["ndcg@10"])["ndcg@10"]
        print(f"ml-100k NDCG@10 {ndcg:.4f}  {name} {params}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", help=f"some of {PARTS}; by default all")
    arguments = parser.parse_args()
    for part in arguments.parts or PARTS:
        if part == "ncf":
            Exam.test(arguments.folder).report("fm", threads=1)
        elif part == "lists":
            report_lists(arguments.folder)
        else:
            split = hold_out(read_movielens(arguments.folder))
            for params in RATING_MODELS[part]:
                measure(split, part, **params)


if __name__ == "__main__":
    main()
