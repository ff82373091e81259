"""One trial's work: training a model and scoring it, in whichever process is given the task."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from recengine.algorithms.registry import find_algorithm
from recengine.data.dataset import Dataset
from recengine.errors import RecengineError, TrainingError
from recengine.evaluation.answers import Answers
from recengine.evaluation.evaluator import answer_fully, list_milliseconds, score_fold
from recengine.evaluation.folds import Fold
from recengine.evaluation.metrics import Metric
from recengine.model import Model
from recengine.options import Options
from recengine.parallel.pool import Cores, Part, Pool, Result
from recengine.search.trials import Trial
from recengine.training import Recipe, fit_on

_SHARE_BEFORE_JUDGING = 0.3
OUT_OF_TIME = "The time budget ended first."


class StoppedError(TrainingError):
    """The work was given up, through no fault of the model."""


class Task(Options):
    trial: Trial
    metric: str
    also: list[str] = []
    """Further metrics to report."""
    seed: int = 0
    began: float | None = None
    """When the search did."""
    deadline: float | None = None
    """Both in epoch seconds, which unlike a monotonic clock mean the same in every process."""
    bar: float | None = None
    """The trial is hopeless if it scores less after a third of its epochs."""


class TimedPool(Pool):
    """Starts no part after the deadline, which makes a long epoch or evaluation interruptible."""

    def __init__(self, cores: Cores, deadline: float | None) -> None:
        super().__init__(cores)
        self._deadline = deadline

    def check(self) -> None:
        if self._deadline is not None and time.time() > self._deadline:
            raise StoppedError(OUT_OF_TIME)

    def map(self, work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
        def in_time(part: Part) -> Result:
            self.check()
            return work(part)

        return super().map(in_time, parts)


@contextmanager
def explained() -> Iterator[None]:
    """Whatever goes wrong inside becomes an error whose message can be shown."""
    try:
        yield
    except RecengineError:
        raise
    except MemoryError:
        raise TrainingError("Ran out of memory. Choose a smaller model.") from None
    except Exception as error:
        raise TrainingError(f"{type(error).__name__}: {error}") from error


def train_recipe(recipe: Recipe, data: Dataset, seed: int, pool: TimedPool) -> Model:
    algorithm = find_algorithm(recipe.algorithm)
    params = algorithm.parse(recipe.params)
    return fit_on(pool, data, algorithm, params, seed, lambda share, so_far: pool.check())


def examine(
    recipe: Recipe,
    fold: Fold,
    metrics: Sequence[Metric],
    seed: int,
    cores: Cores,
    deadline: float | None = None,
) -> Answers:
    """Train on the fold and answer it. Raises a `RecengineError`: past the deadline, `StoppedError`."""
    pool = TimedPool(cores, deadline)
    with explained():
        return answer_fully(train_recipe(recipe, fold.train, seed, pool), fold, metrics, pool)


def run_trial(
    task: Task,
    fold: Fold,
    cores: Cores,
    keep: Callable[[Trial, Model], None] = lambda trial, model: None,
    model: Model | None = None,
) -> Trial:
    """Never raises: whatever goes wrong is this trial's result, and the search goes on.

    `keep` is given the model of a trial that succeeds. A `model` that exists already is only scored.
    """
    started, pool = time.perf_counter(), TimedPool(cores, task.deadline)
    metrics = [Metric.parse(name) for name in (task.metric, *task.also)]
    outcome: dict[str, Any] = {}
    try:
        with explained():
            model = model or _train(task, fold, pool)
            outcome["training_seconds"] = time.perf_counter() - started
            values = answer_fully(model, fold, metrics, pool).report(metrics)
            if not all(map(math.isfinite, values.values())):
                raise TrainingError("Training diverged: the model's predictions are not numbers.")
            outcome["latency_ms"] = list_milliseconds(model, fold)
        outcome |= {"status": "succeeded", "metrics": values, "score": metrics[0].score(values)}
    except RecengineError as error:
        status = "cancelled" if isinstance(error, StoppedError) else "failed"
        outcome |= {"status": status, "error": str(error)}
    outcome["seconds"] = time.perf_counter() - started
    outcome["ended_after"] = None if task.began is None else time.time() - task.began
    trial = task.trial.model_copy(update=outcome)
    if model is not None and trial.status == "succeeded":
        keep(trial, model)
    return trial


def _train(task: Task, fold: Fold, pool: TimedPool) -> Model:
    metric, bar = Metric.parse(task.metric), task.bar

    def after_epoch(share: float, so_far: Callable[[], Model]) -> None:
        nonlocal bar
        pool.check()
        if bar is not None and _SHARE_BEFORE_JUDGING <= share < 1:
            values = score_fold(so_far(), fold, [metric], pool)
            if metric.score(values) < bar:
                raise StoppedError(
                    f"Stopped as hopeless: {metric} was {values[str(metric)]:.4g} "
                    f"after {share:.0%} of the training."
                )
            bar = None

    algorithm = find_algorithm(task.trial.algorithm)
    params = algorithm.parse(task.trial.params)
    return fit_on(pool, fold.train, algorithm, params, task.seed, after_epoch)
