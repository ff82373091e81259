"""Content models on CiteULike's published splits, beside ALS and popularity.

Each row is one tuning job, sent over HTTP, on the training file alone. The lists that the service then
gives are scored on the test file once.

python -m benchmarks.content_accuracy FOLDER [ROW ...]
"""

import argparse
import json
import tempfile
from contextlib import closing
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from tests.service.deployments import Deployment
from tests.service.shops import Shop, ids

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
CUTOFFS = {"p10": [50, 300], "cold": [100]}
_USERS_A_BATCH = 200


def lists_for(shop: Shop, users: list[str], count: int) -> list[list[str]]:
    options = {"count": count, "scenario": "test", "cascadeCreate": True}
    requests = [
        {"method": "POST", "path": f"/recomms/users/{user}/items/", "params": options}
        for user in users
    ]
    return [
        ids(answer["json"])
        for start in range(0, len(users), _USERS_A_BATCH)
        for answer in shop.call(
            "POST", "/batch/", {"requests": requests[start : start + _USERS_A_BATCH]}
        )
    ]


def run_row(shop: Shop, folder: Path, split: str, body: dict[str, Any]) -> None:
    shop.upload((folder / f"{split}-train.csv.gz").read_bytes())
    shop.upload((folder / "items.csv.gz").read_bytes(), kind="items")
    started = perf_counter()
    job = shop.submit("tuning", body)
    while job["status"] in ("queued", "running"):
        job = shop.job(job, wait=100)
    print(f"  {perf_counter() - started:.0f} s; chose {job['result']['params']}")

    test = pd.read_csv(folder / f"{split}-test.csv.gz", dtype=str)
    candidates = shop.counts()[1]
    if split == "cold":
        among = test["item_id"].unique()
        candidates, listed = len(among), ", ".join(map(json.dumps, among))
        shop.api.ok(
            "PUT", f"{shop.path}/scenarios/test", json={"filter": f"'itemId' in {{{listed}}}"}
        )
    hidden = test.groupby("user_id")["item_id"].agg(set)
    lists = lists_for(shop, list(hidden.index), max(CUTOFFS[split]))
    for cutoff in CUTOFFS[split]:
        tops = [set(items[:cutoff]) for items in lists]
        recall = np.mean([len(top & own) / len(own) for top, own in zip(tops, hidden, strict=True)])
        coverage = len(set().union(*tops)) / candidates
        print(f"  recall@{cutoff} {recall:.4f}, coverage@{cutoff} {coverage:.4f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, closing(Deployment(Path(folder))) as deployment:
        deployment.start()
        for row in options.rows:
            name, split, body = ROWS[row]
            print(f"{row}: {json.dumps(body)}")
            run_row(Shop(deployment.api), options.folder / name, split, body)


if __name__ == "__main__":
    main()
