"""The one training loop."""

from collections.abc import Callable
from contextlib import closing
from typing import Any, Literal, TypeAlias

import psutil

from recengine.algorithms.base import Algorithm, Params
from recengine.algorithms.popular import popularity
from recengine.algorithms.registry import find_algorithm
from recengine.data.dataset import Dataset
from recengine.errors import InvalidInputError, TrainingError
from recengine.model import Model
from recengine.parallel.pool import Cores, Pool, single_threaded_blas, usable_cores
from recengine.parallel.processes import ProcessPool

Backend: TypeAlias = Literal["threads", "processes"]
Progress: TypeAlias = Callable[[float], None]

_POOLS: dict[Backend, Callable[[Cores], Pool]] = {"threads": Pool, "processes": ProcessPool}


def train(
    data: Dataset,
    algorithm: str = "als",
    *,
    threads: int | None = None,
    processes: int | None = None,
    seed: int = 0,
    **params: Any,
) -> Model:
    """Train one model, on `threads` (by default all cores) or on worker `processes`.

    >>> data = Dataset.from_matrix([[1, 1, 0, 0], [1, 1, 1, 0], [0, 0, 0, 1]])
    >>> train(data, "als", factors=2).recommend(["0"], count=1)
    [['2']]
    """
    if threads is not None and processes is not None:
        raise InvalidInputError("Give threads or processes, not both.")
    backend: Backend = "threads" if processes is None else "processes"
    cores = fixed_cores(threads if processes is None else processes)
    chosen = find_algorithm(algorithm)
    return fit(data, chosen, chosen.parse_recipe(params, prefix=""), seed, cores, backend)


def fixed_cores(count: int | None) -> Cores:
    if count is None:
        return usable_cores
    if count < 1:
        raise InvalidInputError("The number of threads or processes must be at least 1.")
    return lambda: count


def fit(
    data: Dataset,
    algorithm: Algorithm[Any],
    params: Params,
    seed: int,
    cores: Cores,
    backend: Backend = "threads",
    on_progress: Progress = lambda share: None,
) -> Model:
    """`on_progress` hears the share done after each epoch, and may raise to stop the training."""
    data.require_liking()
    algorithm.require_data(data, params)
    params = params.for_data(data)
    needed, free = algorithm.memory(data, params), psutil.virtual_memory().available
    if needed > free:
        raise TrainingError(
            f"Not enough memory: {algorithm.name} needs about {needed / 1e9:.1f} GB with these "
            f"parameters, and {free / 1e9:.1f} GB is free. Choose a smaller model."
        )
    with single_threaded_blas(), closing(_POOLS[backend](cores)) as pool:
        trainer = algorithm.trainer(data, params, pool, seed)
        for epoch in range(trainer.epochs):
            trainer.step()
            on_progress((epoch + 1) / trainer.epochs)
        scorer = trainer.export()
    fallback = popularity(data.histories)
    recipe = algorithm.name, params.model_dump()
    # Personal data stays out of the files of models that have no use for it.
    histories = (
        data.histories if scorer.uses_user_properties else data.histories.with_properties(None)
    )
    return Model(*recipe, scorer, data.items, fallback, data.users, histories)
