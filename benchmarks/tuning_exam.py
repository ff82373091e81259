"""The exam that every tuner sits: a random 80/20 split of the pairs, and NDCG on the 20%."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

from benchmarks.matrices import likes, load_matrix

REPORTED = ("citeulike-a", "ml-1m", "online-retail", "rsc15-100k")
FOR_PRIORS = ("ml-100k", "citeulike-t")
COUNT = 10

Lists = Callable[[np.ndarray], list[list[int]]]
"""From users' indices to their best unseen items."""


def load_pairs(name: str, folder: Path) -> sp.csr_matrix:
    """With ids numbered without gaps."""
    if name == "ml-1m":
        return load_matrix(name, folder)
    if name == "online-retail":
        orders = pd.read_csv(folder / name / "orders.csv.gz").dropna(subset="CustomerID")
        pairs = orders[orders["Quantity"] > 0][["CustomerID", "StockCode"]]
    elif name == "ml-100k":
        pairs = pd.read_csv(folder / name / "u.data", sep="\t", header=None)
    elif name == "rsc15-100k":
        parts = (folder / name / f"{part}.tsv.gz" for part in ("train", "test"))
        pairs = pd.concat(pd.read_csv(part, sep="\t") for part in parts)
    elif name == "citeulike-t":
        pairs = pd.concat(pd.read_csv(folder / name / f"p10-{n}.csv.gz") for n in ("train", "test"))
    else:
        pairs = pd.read_csv(folder / name / "interactions.csv.gz")
    return likes(*(pd.factorize(pairs.iloc[:, column])[0] for column in (0, 1)))


def split(matrix: sp.csr_matrix, seed: int) -> tuple[sp.csr_matrix, sp.csr_matrix]:
    pairs = matrix.tocoo()
    is_hidden = np.random.default_rng(seed).random(pairs.nnz) < 0.2
    train, test = (likes(pairs.row[m], pairs.col[m], matrix.shape) for m in (~is_hidden, is_hidden))
    return train, test


def ndcg(lists: Lists, train: sp.csr_matrix, test: sp.csr_matrix) -> float:
    """The mean over the users who have pairs on both sides."""
    users = np.flatnonzero((np.diff(train.indptr) > 0) & (np.diff(test.indptr) > 0))
    discounts = 1 / np.log2(np.arange(2, COUNT + 2))
    total = 0.0
    for user, items in zip(users, lists(users), strict=True):
        hidden = set(test.indices[test.indptr[user] : test.indptr[user + 1]].tolist())
        gain = sum(discounts[place] for place, item in enumerate(items) if item in hidden)
        total += gain / discounts[: len(hidden)].sum()
    return total / len(users)
