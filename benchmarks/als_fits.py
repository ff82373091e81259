"""One timed ALS fit by each library, on the same objective."""

import io
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from multiprocessing import get_context
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

ALPHA = 20
REGULARIZATION = 10
_SPINNING_SECONDS = 0.2  # for so long after their last work, BLAS threads keep a core busy

T = TypeVar("T")
Factors: TypeAlias = tuple[np.ndarray, np.ndarray]
Fitter: TypeAlias = Callable[..., Factors]


class Fit(NamedTuple):
    iterations: int
    seconds: float
    loss: float
    peak_megabytes: float


def fit_recengine(matrix: sp.csr_matrix, factors: int, iterations: int, **cores: int) -> Factors:
    import recengine  # noqa: PLC0415  # each library's memory counts against it alone

    model = recengine.train(
        recengine.Dataset.from_matrix(matrix),
        "als",
        factors=factors,
        alpha=ALPHA,
        regularization=REGULARIZATION,
        regularization_mode="constant",
        iterations=iterations,
        **cores,
    )
    return model.user_factors, model.item_factors


def fit_implicit(matrix: sp.csr_matrix, factors: int, iterations: int, threads: int) -> Factors:
    from implicit.cpu.als import AlternatingLeastSquares  # noqa: PLC0415

    with threadpool_limits(1, "blas"):  # as implicit asks
        model = AlternatingLeastSquares(
            factors=factors,
            regularization=REGULARIZATION,
            alpha=1 + ALPHA,
            iterations=iterations,
            num_threads=threads,
            random_state=0,
        )
        model.fit(matrix, show_progress=False)
    return model.user_factors, model.item_factors


def fit_irspack(matrix: sp.csr_matrix, factors: int, iterations: int, threads: int) -> Factors:
    from irspack import IALSRecommender  # noqa: PLC0415

    model = IALSRecommender(
        matrix * ALPHA,
        n_components=factors,
        alpha0=1,
        reg=REGULARIZATION,
        nu=0,
        loss_type="ORIGINAL",
        solver_type="CG",
        train_epochs=iterations,
        n_threads=threads,
    )
    with redirect_stdout(io.StringIO()):  # its progress bar
        model.learn()
    return model.get_user_embedding(), model.get_item_embedding()


def warm_up(fitter: Fitter) -> None:
    """Import the library and load its kernels, so that no timed fit does."""
    fitter(sp.identity(50, np.float32, "csr"), 4, 1, threads=1)


def measure(
    fitter: Fitter,
    matrix: sp.csr_matrix,
    factors: int,
    iterations: int,
    threads: int,
    with_loss: bool = True,
) -> Fit:
    time.sleep(_SPINNING_SECONDS)
    started = time.perf_counter()
    users, items = fitter(matrix, factors, iterations, threads=threads)
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    return Fit(iterations, seconds, loss(matrix, users, items) if with_loss else np.nan, peak)


def loss(matrix: sp.csr_matrix, users: np.ndarray, items: np.ndarray) -> float:
    """The objective, summed in float64 by code that shares nothing with any of the libraries."""
    user_gram, item_gram = _gram(users), _gram(items)
    total = (user_gram * item_gram).sum() + REGULARIZATION * np.trace(user_gram + item_gram)
    cells = matrix.tocoo()
    for start in range(0, matrix.nnz, 1024):
        rows, columns = cells.row[start : start + 1024], cells.col[start : start + 1024]
        scores = np.einsum("ij,ij->i", users[rows], items[columns]).astype(np.float64)
        total += ((1 + ALPHA) * (1 - scores) ** 2 - scores**2).sum()
    return float(total)


def _gram(vectors: np.ndarray) -> Any:
    blocks = (vectors[n : n + 4096].astype(np.float64) for n in range(0, len(vectors), 4096))
    return sum(block.T @ block for block in blocks)


def in_fresh_process(function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()
