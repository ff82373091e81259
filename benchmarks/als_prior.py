"""Where auto should start als: power laws of the sparsity, fitted on data that no race reports."""

import sys
from functools import cache
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import recengine
from benchmarks.tuning_exam import load_pairs, split

FACTORS, ITERATIONS, TESTED_USERS = 128, 5, 2500
DIRECTIONS = ((1, 0), (-1, 0), (0, 1), (0, -1))


def most_liked(matrix: sp.csr_matrix, items: int) -> sp.csr_matrix:
    return matrix[:, np.argsort(-matrix.getnnz(0))[:items]]


def best_weights(matrix: sp.csr_matrix) -> tuple[float, float, float]:
    """Logarithms to base 2 of the sparsity, of alpha, and of the regularization over 1 + alpha."""
    train, test = split(matrix[matrix.getnnz(1) >= 2], 0)
    data = recengine.Dataset.from_matrix(train)
    hidden = recengine.Dataset.from_matrix(test[:TESTED_USERS])

    @cache
    def score(log_alpha: float, log_share: float) -> float:
        alpha = 2.0**log_alpha
        weights = {"alpha": alpha, "regularization": 2.0**log_share * (1 + alpha)}
        model = recengine.train(data, "als", factors=FACTORS, iterations=ITERATIONS, **weights)
        return recengine.evaluate(model, hidden, ["ndcg@10"])["ndcg@10"]

    point = (3.0, -7.0)
    for step in (1, 0.5):
        while True:
            around = [(point[0] + step * x, point[1] + step * y) for x, y in DIRECTIONS]
            if (best := max([point, *around], key=lambda each: score(*each))) == point:
                break
            point = best
    cells = np.count_nonzero(train.getnnz(0)) * np.count_nonzero(train.getnnz(1))
    return np.log2(cells / train.nnz), *point


def main() -> None:
    movies, papers = (load_pairs(name, Path(sys.argv[1])) for name in ("ml-100k", "citeulike-t"))
    matrices = [movies, most_liked(movies, 500), *split(movies, 1)[1:], movies.T.tocsr()]
    matrices += [papers, most_liked(papers, 2500), most_liked(papers, 9000)]
    found = np.array([best_weights(matrix) for matrix in matrices])
    print("sparsity, alpha, regularization / (1 + alpha)", (2**found).round(4).tolist())
    for name, column in (("alpha", 1), ("regularization / (1 + alpha)", 2)):
        power, factor = np.polyfit(found[:, 0], found[:, column], 1)
        print(f"{name} = {2**factor:.3g} * sparsity ** {power:.2f}")


if __name__ == "__main__":
    main()
