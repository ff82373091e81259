"""ALS on He et al.'s split of MovieLens 1M: each user's last item, ranked among 99 negatives.

Parameters are chosen on each user's latest training item. The test items are scored once.

python -m benchmarks.als_accuracy FOLDER
"""

import argparse
import itertools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

import recengine
from benchmarks.matrices import likes

CUTOFF = 10
NEGATIVES = 99
VALIDATION_DRAWS = 10  # of negatives; their mean is steadier than one draw
FIXED = {"factors": 192, "iterations": 12}
ALPHAS = [2, 3.3, 5, 8]
REGULARIZATION_OVER_WEIGHT = [0.004, 0.0055, 0.007, 0.009]


def measure(
    train: sp.csr_matrix, hidden: np.ndarray, negatives: np.ndarray, algorithm: str, **params: Any
) -> tuple[float, float]:
    """Hit rate and NDCG. `negatives` is draws x users x 99, and a tie counts against the model."""
    data = recengine.Dataset.from_matrix(train)
    scores = recengine.train(data, algorithm, **params).scorer.score_items(data.histories)
    users, hidden = np.arange(len(hidden))[:, None], hidden[:, None]
    # Some of the published negatives are the hidden item itself, which cannot outrank itself.
    ahead = ((scores[users, negatives] >= scores[users, hidden]) & (negatives != hidden)).sum(-1)
    hits = ahead < CUTOFF
    return float(hits.mean()), float((hits / np.log2(ahead + 2)).mean())


def draw_negatives(seen: sp.csr_matrix) -> np.ndarray:
    rng = np.random.default_rng(0)
    unseen = (np.flatnonzero(row == 0) for row in seen.toarray())
    draws = [
        [rng.choice(items, NEGATIVES, replace=False) for _ in range(VALIDATION_DRAWS)]
        for items in unseen
    ]
    return np.swapaxes(draws, 0, 1)


def choose_params(pairs: pd.DataFrame, everything: sp.csr_matrix) -> dict[str, Any]:
    is_latest = ~pairs.user_id.duplicated()  # the file lists each user's items newest first
    rest = likes(pairs.user_id[~is_latest], pairs.item_id[~is_latest], everything.shape)
    hidden = pairs[is_latest].sort_values("user_id").item_id.to_numpy()
    negatives = draw_negatives(everything)
    results = []
    for alpha, share in itertools.product(ALPHAS, REGULARIZATION_OVER_WEIGHT):
        params = FIXED | {"alpha": alpha, "regularization": round(share * (1 + alpha), 4)}
        hit_rate, ndcg = measure(rest, hidden, negatives, "als", **params)
        print(f"validation {hit_rate:.4f} / {ndcg:.4f}  {params}", flush=True)
        results.append((hit_rate + ndcg, params))
    return max(results, key=lambda result: result[0])[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder / "ml-1m"
    pairs = pd.read_csv(folder / "ncf-train.csv.gz")
    train = likes(pairs.user_id, pairs.item_id)
    params = choose_params(pairs, train)

    test = pd.read_csv(folder / "ncf-test.csv.gz").sort_values("user_id")
    negatives = np.array([row.split() for row in test.negatives], int)
    for algorithm, chosen in (("popular", {}), ("als", params)):
        hit_rate, ndcg = measure(train, test.item_id.to_numpy(), negatives, algorithm, **chosen)
        print(f"test HR@{CUTOFF} {hit_rate:.4f}, NDCG@{CUTOFF} {ndcg:.4f}  {algorithm} {chosen}")


if __name__ == "__main__":
    main()
