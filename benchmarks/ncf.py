"""He et al.'s split of MovieLens 1M: each user's last item, ranked among 99 negatives.

Parameters are chosen on each user's latest training item. The test items are scored once.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp

import recengine
from benchmarks.matrices import likes

CUTOFF = 10
NEGATIVES = 99
VALIDATION_DRAWS = 10  # of negatives; their mean is steadier than one draw


@dataclass(frozen=True)
class Exam:
    train: sp.csr_matrix
    hidden: np.ndarray
    negatives: np.ndarray
    """Users x 99, or draws x users x 99."""

    @classmethod
    def test(cls, folder: Path) -> Self:
        pairs = pd.read_csv(folder / "ml-1m" / "ncf-train.csv.gz")
        test = pd.read_csv(folder / "ml-1m" / "ncf-test.csv.gz").sort_values("user_id")
        negatives = np.array([row.split() for row in test.negatives], int)
        return cls(likes(pairs.user_id, pairs.item_id), test.item_id.to_numpy(), negatives)

    @classmethod
    def validation(cls, folder: Path) -> Self:
        pairs = pd.read_csv(folder / "ml-1m" / "ncf-train.csv.gz")
        everything = likes(pairs.user_id, pairs.item_id)
        is_latest = ~pairs.user_id.duplicated()  # the file lists each user's items newest first
        rest = likes(pairs.user_id[~is_latest], pairs.item_id[~is_latest], everything.shape)
        hidden = pairs[is_latest].sort_values("user_id").item_id.to_numpy()
        return cls(rest, hidden, _draw_negatives(everything))

    def grade(self, scores: np.ndarray) -> tuple[float, float]:
        """Hit rate and NDCG of users x items scores. A tie counts against the model."""
        users, hidden = np.arange(len(self.hidden))[:, None], self.hidden[:, None]
        is_ahead = scores[users, self.negatives] >= scores[users, hidden]
        # Some of the published negatives are the hidden item itself, which cannot outrank itself.
        ahead = (is_ahead & (self.negatives != hidden)).sum(-1)
        hits = ahead < CUTOFF
        return float(hits.mean()), float((hits / np.log2(ahead + 2)).mean())

    def measure(self, algorithm: str, **params: Any) -> tuple[float, float]:
        """`params` are those of `recengine.train`."""
        data = recengine.Dataset.from_matrix(self.train)
        model = recengine.train(data, algorithm, **params)
        return self.grade(model.scorer.score_items(data.histories))

    def choose(self, algorithm: str, candidates: Iterable[dict[str, Any]]) -> dict[str, Any]:
        results = []
        for params in candidates:
            hit_rate, ndcg = self.measure(algorithm, **params)
            print(f"validation {hit_rate:.4f} / {ndcg:.4f}  {algorithm} {params}", flush=True)
            results.append((hit_rate + ndcg, params))
        return max(results, key=lambda result: result[0])[1]

    def report(self, algorithm: str, **params: Any) -> None:
        hit_rate, ndcg = self.measure(algorithm, **params)
        print(f"test HR@{CUTOFF} {hit_rate:.4f}, NDCG@{CUTOFF} {ndcg:.4f}  {algorithm} {params}")


def _draw_negatives(seen: sp.csr_matrix) -> np.ndarray:
    rng = np.random.default_rng(0)
    unseen = (np.flatnonzero(row == 0) for row in seen.toarray())
    draws = [
        [rng.choice(items, NEGATIVES, replace=False) for _ in range(VALIDATION_DRAWS)]
        for items in unseen
    ]
    return np.swapaxes(draws, 0, 1)
