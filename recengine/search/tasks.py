"""One trial as a message, and running it."""

import time
from collections.abc import Callable
from typing import Any

from recengine.algorithms.registry import find_algorithm
from recengine.errors import RecengineError
from recengine.evaluation.evaluator import score_fully
from recengine.evaluation.folds import Fold
from recengine.evaluation.metrics import Metric
from recengine.model import Model
from recengine.options import Options
from recengine.parallel.pool import Cores, Pool
from recengine.search.trials import Trial
from recengine.training import fit


class _OutOfTimeError(Exception):
    pass


class Task(Options):
    """With the validation fold, all that a trial needs. It may travel to another machine as JSON."""

    trial: Trial
    metric: str
    seed: int
    deadline: float | None = None
    """In epoch seconds, which unlike a monotonic clock mean the same in every process."""


def run_trial(
    task: Task,
    fold: Fold,
    cores: Cores,
    keep: Callable[[Trial, Model], None] = lambda trial, model: None,
) -> Trial:
    """Never raises: whatever goes wrong is this trial's result, and the search goes on."""

    def check_deadline(share_done: float) -> None:
        if share_done < 1 and task.deadline is not None and time.time() > task.deadline:
            raise _OutOfTimeError

    started = time.perf_counter()
    outcome: dict[str, Any]
    try:
        algorithm, metric = find_algorithm(task.trial.algorithm), Metric.parse(task.metric)
        params = algorithm.parse(task.trial.params)
        model = fit(fold.train, algorithm, params, task.seed, cores, on_progress=check_deadline)
        metrics = score_fully(model, fold, metric, Pool(cores))
        keep(task.trial, model)
        outcome = {"status": "succeeded", "metrics": metrics, "score": metric.score(metrics)}
    except _OutOfTimeError:
        outcome = {"status": "cancelled", "error": "The time budget ended first."}
    except MemoryError:
        outcome = {"status": "failed", "error": "Ran out of memory. Choose a smaller model."}
    except RecengineError as error:
        outcome = {"status": "failed", "error": str(error)}
    except Exception as error:
        outcome = {"status": "failed", "error": f"{type(error).__name__}: {error}"}
    return task.trial.model_copy(update=outcome | {"seconds": time.perf_counter() - started})
