"""The peers' own tuning: 20 trials on a validation split, then a refit."""

import os
import time
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from benchmarks.tuning_exam import COUNT, Lists, ndcg, split

TRIALS = 20
THREADS = 2


def implicit_gp(train: sp.csr_matrix, seed: int) -> Lists:
    """The thesis's recipe: 80 factors, and a Gaussian process over the two weights."""
    from implicit.cpu.als import AlternatingLeastSquares  # noqa: PLC0415
    from skopt import gp_minimize  # noqa: PLC0415

    def trained(matrix: sp.csr_matrix, alpha: float, regularization: float) -> Lists:
        model = AlternatingLeastSquares(
            80, regularization, 1 + alpha, num_threads=THREADS, random_state=seed
        )
        model.fit(matrix, show_progress=False)
        return lambda users: model.recommend(users, matrix[users], COUNT)[0].tolist()

    inner, validation = split(train, seed + 1000)
    space = [(0.1, 100.0, "log-uniform"), (0.01, 1000.0, "log-uniform")]
    with threadpool_limits(1, "blas"):  # as implicit asks
        found = gp_minimize(
            lambda point: -ndcg(trained(inner, *point), inner, validation),
            space,
            n_calls=TRIALS,
            random_state=seed,
        )
        return trained(train, *found.x)


def _irspack(name: str) -> Callable[[sp.csr_matrix, int], Lists]:
    def tune(train: sp.csr_matrix, seed: int) -> Lists:
        os.environ["IRSPACK_NUM_THREADS_DEFAULT"] = str(THREADS)
        import irspack  # noqa: PLC0415

        recommender = getattr(irspack, name)
        inner, validation = split(train, seed + 1000)
        evaluator = irspack.Evaluator(validation, cutoff=COUNT, target_metric="ndcg")
        best, _ = recommender.tune(inner, evaluator, n_trials=TRIALS, tuning_random_seed=seed)
        model = recommender(train, **best).learn()

        def lists(users: np.ndarray) -> list[list[int]]:
            blocks = np.array_split(users, 1 + len(users) // 1000)
            scores = (model.get_score_remove_seen(block) for block in blocks)
            return [row for block in scores for row in np.argsort(-block)[:, :COUNT].tolist()]

        return lists

    return tune


PEERS = {
    "implicit": implicit_gp,
    "irspack ials": _irspack("IALSRecommender"),
    "irspack rp3beta": _irspack("RP3betaRecommender"),
}


def sit_exam(
    peer: str, train: sp.csr_matrix, test: sp.csr_matrix, seed: int
) -> tuple[float, float]:
    """The test NDCG, and the seconds that tuning and the refit took."""
    import implicit, irspack, optuna, skopt  # noqa: E401, F401, I001, PLC0415  # not timed

    started = time.perf_counter()
    lists = PEERS[peer](train, seed)
    seconds = time.perf_counter() - started
    return ndcg(lists, train, test), seconds
