"""The autoencoders on MovieLens: RMSE on a random tenth, cdae's hit rate, and the lists' NDCG.

Every model has its default parameters, which were chosen on a part of the training data.

python -m benchmarks.autoencoder_accuracy FOLDER [autorec autorec-user cfn dcf dcf-stacked cdae lists]
"""

import argparse
from pathlib import Path
from typing import Any

import recengine
from benchmarks.ncf import Exam
from benchmarks.rating_protocol import hold_out, measure, read_movielens

RATING_MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "autorec": ("autorec", {}),
    "autorec-user": ("autorec", {"based_on": "user"}),
    "cfn": ("cfn", {}),
    "dcf": ("dcf", {}),
    "dcf-stacked": ("dcf", {"depth": 2}),
}


def report_cdae(folder: Path) -> None:
    Exam.test(folder).report("cdae", threads=1)


def report_lists(folder: Path) -> None:
    train, test = hold_out(read_movielens(folder, "ml-100k"))
    for algorithm in ("popular", "cdae", "autorec", "cfn", "dcf"):
        model = recengine.train(train, algorithm, threads=1)
        ndcg = recengine.evaluate(model, test, ["ndcg@10"])["ndcg@10"]
        print(f"ml-100k NDCG@10 {ndcg:.4f}  {algorithm}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=[*RATING_MODELS, "cdae", "lists"])
    arguments = parser.parse_args()
    for part in arguments.parts:
        if part in RATING_MODELS:
            algorithm, params = RATING_MODELS[part]
            measure(hold_out(read_movielens(arguments.folder)), algorithm, **params)
        else:
            {"cdae": report_cdae, "lists": report_lists}[part](arguments.folder)


if __name__ == "__main__":
    main()
