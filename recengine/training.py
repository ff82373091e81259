"""The one training loop."""

from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from recengine.algorithms.base import Algorithm, Params
from recengine.algorithms.popular import popularity
from recengine.algorithms.registry import find_algorithm
from recengine.data.dataset import Dataset
from recengine.errors import InvalidInputError, TrainingError
from recengine.filters import Filters
from recengine.memory import free_memory
from recengine.model import Model
from recengine.parallel.pool import Cores, Pool, single_threaded_blas, usable_cores
from recengine.parallel.processes import ProcessPool
from recengine.scoring.base import Scorer

Backend: TypeAlias = Literal["threads", "processes"]
Progress: TypeAlias = Callable[[float], None]

NO_FILTERS = Filters()
_POOLS: dict[Backend, Callable[[Cores], Pool]] = {"threads": Pool, "processes": ProcessPool}


class Recipe(NamedTuple):
    algorithm: str
    params: dict[str, Any]

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(model.algorithm, model.params)


def train(
    data: Dataset,
    algorithm: str = "als",
    *,
    threads: int | None = None,
    processes: int | None = None,
    seed: int = 0,
    filters: Filters | Mapping[str, Any] = NO_FILTERS,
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
    chosen, data = find_algorithm(algorithm), Filters.parse(filters, "filters").apply(data)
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
    with closing(_POOLS[backend](cores)) as pool:
        return fit_on(pool, data, algorithm, params, seed, lambda share, _: on_progress(share))


def fit_on(
    pool: Pool,
    data: Dataset,
    algorithm: Algorithm[Any],
    params: Params,
    seed: int,
    after_epoch: Callable[[float, Callable[[], Model]], None] = lambda share, so_far: None,
) -> Model:
    """`after_epoch` is given the share done, and a function that gives the model so far."""
    data.require_liking()
    algorithm.require_data(data, params)
    params = params.for_data(data)
    needed, free = algorithm.memory(data, params), free_memory()
    if needed > free:
        raise TrainingError(
            f"Not enough memory: {algorithm.name} needs about {needed / 1e9:.1f} GB with these "
            f"parameters, and {free / 1e9:.1f} GB is free. Choose a smaller model."
        )

    def so_far() -> Model:
        return model_of(data, Recipe(algorithm.name, params.model_dump()), trainer.export())

    with single_threaded_blas():
        trainer = algorithm.trainer(data, params, pool, seed)
        for epoch in range(trainer.epochs):
            trainer.step()
            after_epoch((epoch + 1) / trainer.epochs, so_far)
        return so_far()


def model_of(data: Dataset, recipe: Recipe, scorer: Scorer) -> Model:
    # Personal data stays out of the files of models that have no use for it.
    histories = (
        data.histories if scorer.uses_user_properties else data.histories.with_properties(None)
    )
    return Model(*recipe, scorer, data.items, popularity(data.histories), data.users, histories)
