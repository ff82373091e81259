"""The users x items matrices that the ALS benchmarks train on. Every pair counts as one like."""

from pathlib import Path

import numpy as np
import scipy.sparse as sp

NAMES = ("thesis", "dense", "ml-1m", "gowalla")


def load_matrix(name: str, folder: Path) -> sp.csr_matrix:
    if name in ("thesis", "dense"):
        return sp.load_npz(folder / f"{name}.npz")
    import pandas as pd  # noqa: PLC0415  # kept out of the generated sets' memory figures

    if name == "ml-1m":
        # With ":" for "::", every second column is empty.
        pairs = pd.read_csv(folder / name / "ratings.dat.gz", sep=":", header=None, usecols=[0, 2])
    else:
        pairs = pd.concat(pd.read_csv(folder / name / f"{n}.csv.gz") for n in ("train", "test"))
    users, items = (pd.factorize(pairs.iloc[:, column])[0] for column in (0, 1))
    return likes(users, items)


def likes(
    users: np.ndarray, items: np.ndarray, shape: tuple[int, int] | None = None
) -> sp.csr_matrix:
    matrix = sp.csr_matrix((np.ones(len(users), np.float32), (users, items)), shape)
    matrix.data[:] = 1
    return matrix
