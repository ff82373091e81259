"""Content models on CiteULike's published splits, beside ALS and popularity.

Each row is one tuning job on the training file alone. Its model then scores the test file once.

python -m benchmarks.content_accuracy FOLDER [ROW ...]
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import recengine
from recengine.search.plan import Plan
from recengine.training import fixed_cores
from recengine.tuning import run_study

WARM = {"metric": "recall@300", "split": {"method": "random", "maxLists": 3000}, "seed": 0}
COLD = {
    "metric": "recall@100",
    "split": {"method": "cold-items", "share": 0.2, "maxLists": 3000},
    "seed": 0,
}


def job(algorithm: str, trials: int, common: dict[str, Any], **space: Any) -> dict[str, Any]:
    return {"algorithms": [algorithm], "budget": {"trials": trials}, "space": space} | common


# The data set, its split, and the body of the tuning job.
ROWS = {
    "warm-popular": ("citeulike-t", "p10", job("popular", 1, WARM)),
    "warm-als": ("citeulike-t", "p10", job("als", 20, WARM)),
    "warm-content-knn": ("citeulike-t", "p10", job("content-knn", 8, WARM)),
    "warm-cdl": ("citeulike-t", "p10", job("cdl", 15, WARM, factors=200)),
    "cold-als": ("citeulike-a", "cold", job("als", 1, COLD)),
    "cold-content-knn": ("citeulike-a", "cold", job("content-knn", 8, COLD)),
    "cold-cdl": ("citeulike-a", "cold", job("cdl", 8, COLD, factors=200)),
}
METRICS = {
    "p10": ["recall@50", "recall@300", "coverage@50"],
    "cold": ["recall@100", "coverage@100"],
}


def load(folder: Path, split: str) -> tuple[recengine.Dataset, recengine.Dataset]:
    train, test = (
        recengine.Dataset.read(folder / f"{split}-{n}.csv.gz") for n in ("train", "test")
    )
    return train.with_items(folder / "items.csv.gz"), test


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()

    for row in options.rows:
        name, split, body = ROWS[row]
        train, test = load(options.folder / name, split)
        started = time.perf_counter()
        study = run_study(train, Plan.parse(body), fixed_cores(options.threads))
        seconds = time.perf_counter() - started
        among = test.items.ids.to_pylist() if split == "cold" else None
        scores = recengine.evaluate(study.model, test, METRICS[split], among)
        print(f"{row}: {json.dumps(body)}\n  chose {study.best.params}")
        print(f"  job {seconds:.0f} s, best trial {study.best.seconds:.1f} s")
        print(
            "  " + ", ".join(f"{metric} {value:.4f}" for metric, value in scores.items()),
            flush=True,
        )


if __name__ == "__main__":
    main()
