"""Write `thesis.npz` and `dense.npz`: clustered tastes, with long-tailed activity and popularity.

python -m benchmarks.generate_matrices FOLDER
"""

import argparse
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmarks.matrices import likes

# Users, items, distinct pairs and genres.
SIZES = {"thesis": (1_000_000, 100_000, 10_000_000, 200), "dense": (70_000, 10_000, 8_000_000, 10)}
LOYALTY = 0.75


def generate(user_count: int, item_count: int, pair_count: int, genres: int) -> sp.csr_matrix:
    rng = np.random.default_rng(0)
    activity = np.exp(rng.standard_normal(user_count))
    favourites = rng.integers(genres, size=user_count)
    names = rng.permutation(item_count).reshape(genres, -1)
    matrix = sp.csr_matrix((user_count, item_count), dtype=np.float32)
    while (missing := pair_count - matrix.nnz) > pair_count // 1000:  # repeated draws collapse
        users = np.repeat(
            np.arange(user_count), rng.multinomial(missing, activity / activity.sum())
        )
        strays = rng.integers(genres, size=missing)
        genre = np.where(rng.random(missing) < LOYALTY, favourites[users], strays)
        # A log-uniform rank follows Zipf's law.
        ranks = ((names.shape[1] + 1) ** rng.random(missing)).astype(int) - 1
        matrix = matrix.maximum(likes(users, names[genre, ranks], matrix.shape))
    return matrix


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for name, size in SIZES.items():
        sp.save_npz(folder / f"{name}.npz", generate(*size), compressed=False)


if __name__ == "__main__":
    main()
