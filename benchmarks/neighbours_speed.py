"""Training time beside implicit and irspack, with the same parameters and the accuracy that they give.

A fit starts from the SciPy matrix. That of user-knn includes scoring every user, since recengine finds
a user's neighbours when asked, and irspack in training.

python -m benchmarks.neighbours_speed FOLDER [ALGORITHM ...]
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import irspack
import numpy as np
import scipy.sparse as sp
from implicit.nearest_neighbours import CosineRecommender
from threadpoolctl import threadpool_limits

import recengine
from benchmarks.ncf import Exam

ScoreAll: TypeAlias = Callable[[], np.ndarray]
Fitter: TypeAlias = Callable[[sp.csr_matrix, int], ScoreAll]

NEIGHBOURS = 200
COSINE = {"neighbours": NEIGHBOURS, "similarity": "cosine", "shrinkage": 0, "weighting": "none"}
PARAMS: dict[str, dict[str, Any]] = {
    "item-knn": COSINE,
    "user-knn": COSINE,
    "rp3beta": {"neighbours": NEIGHBOURS, "alpha": 1, "beta": 0.6},
    "ease": {"regularization": 2000},
}


def fit_recengine(algorithm: str, matrix: sp.csr_matrix, threads: int) -> ScoreAll:
    data = recengine.Dataset.from_matrix(matrix)
    model = recengine.train(data, algorithm, threads=threads, **PARAMS[algorithm])
    return lambda: model.scorer.score_items(data.histories)


def fit_implicit(matrix: sp.csr_matrix, threads: int) -> ScoreAll:
    model = CosineRecommender(K=NEIGHBOURS, num_threads=threads)
    model.fit(matrix, show_progress=False)
    return lambda: (matrix @ model.similarity).toarray(order="C")


def fit_irspack(algorithm: str, matrix: sp.csr_matrix, threads: int) -> ScoreAll:
    shared = {"top_k": NEIGHBOURS, "n_threads": threads}
    build = {
        "item-knn": partial(irspack.CosineKNNRecommender, normalize=True, **shared),
        "user-knn": partial(irspack.CosineUserKNNRecommender, normalize=True, **shared),
        "rp3beta": partial(irspack.RP3betaRecommender, alpha=1, beta=0.6, **shared),
        "ease": partial(irspack.DenseSLIMRecommender, reg=PARAMS["ease"]["regularization"]),
    }
    model = build[algorithm](matrix).learn()
    return lambda: model.get_score_block(0, matrix.shape[0])


def timed(fitter: Fitter, algorithm: str, exam: Exam, threads: int) -> tuple[float, ScoreAll]:
    started = time.perf_counter()
    with threadpool_limits(threads, "blas"):
        score_all = fitter(exam.train, threads)
        if algorithm == "user-knn":
            score_all = score_all().copy
    return time.perf_counter() - started, score_all


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("algorithms", nargs="*", default=list(PARAMS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3, help="report the median of this many")
    options = parser.parse_args()
    exam = Exam.test(options.folder)
    for algorithm in options.algorithms:
        fitters: dict[str, Fitter] = {
            "recengine": partial(fit_recengine, algorithm),
            "irspack": partial(fit_irspack, algorithm),
        }
        if algorithm == "item-knn":
            fitters["implicit"] = fit_implicit
        for library, fitter in fitters.items():
            runs = [timed(fitter, algorithm, exam, options.threads) for _ in range(options.repeats)]
            seconds = statistics.median(seconds for seconds, _ in runs)
            hit_rate, ndcg = exam.grade(runs[0][1]())
            figures = f"{seconds:6.3f} s   HR@10 {hit_rate:.4f}, NDCG@10 {ndcg:.4f}"
            print(f"{algorithm:9} {library:10} {figures}", flush=True)


if __name__ == "__main__":
    main()
