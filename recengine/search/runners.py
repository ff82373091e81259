"""Running trials: in this process, or several at once in worker processes."""

import time
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import joblib
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from recengine.algorithms.registry import find_algorithm
from recengine.errors import RecengineError
from recengine.evaluation.evaluator import score_fully
from recengine.evaluation.folds import Fold
from recengine.evaluation.metrics import Metric
from recengine.parallel.pool import Cores, Pool
from recengine.parallel.processes import SharedFolder, start_workers
from recengine.search.trials import Trial
from recengine.training import fit, fixed_cores

PROCESS_DIED = "The process running this trial died, most likely for lack of memory."


class _OutOfTimeError(Exception):
    pass


@dataclass(frozen=True)
class Task:
    trial: Trial
    metric: Metric
    seed: int
    deadline: float
    """In epoch seconds, which unlike a monotonic clock mean the same in every process."""


def run_trial(task: Task, fold: Fold, cores: Cores) -> Trial:
    """Never raises: whatever goes wrong is this trial's result, and the search goes on."""

    def check_deadline(share_done: float) -> None:
        if share_done < 1 and time.time() > task.deadline:
            raise _OutOfTimeError

    started = time.perf_counter()
    outcome: dict[str, Any]
    try:
        algorithm = find_algorithm(task.trial.algorithm)
        params = algorithm.parse(task.trial.params)
        model = fit(fold.train, algorithm, params, task.seed, cores, on_progress=check_deadline)
        metrics = score_fully(model, fold, task.metric, Pool(cores))
        outcome = {"status": "succeeded", "metrics": metrics, "score": task.metric.score(metrics)}
    except _OutOfTimeError:
        outcome = {"status": "cancelled", "error": "The time budget ended first."}
    except MemoryError:
        outcome = {"status": "failed", "error": "Ran out of memory. Choose a smaller model."}
    except RecengineError as error:
        outcome = {"status": "failed", "error": str(error)}
    except Exception as error:
        outcome = {"status": "failed", "error": f"{type(error).__name__}: {error}"}
    return task.trial.model_copy(update=outcome | {"seconds": time.perf_counter() - started})


class TrialProcesses:
    """Each running trial has a process of its own, so one that is killed takes no other with it."""

    def __init__(self, fold: Fold) -> None:
        self._folder = SharedFolder()
        self._fold_path = self._folder.path / "fold"
        joblib.dump(fold, self._fold_path)
        self._idle: list[ProcessPoolExecutor] = []
        self._running: dict[Future[Trial], tuple[Trial, ProcessPoolExecutor]] = {}

    def __len__(self) -> int:
        return len(self._running)

    def start(self, task: Task, threads: int) -> None:
        worker = self._idle.pop() if self._idle else start_workers(1)
        future = worker.submit(_run_in_worker, task, self._fold_path, threads)
        self._running[future] = task.trial, worker

    def next_finished(self) -> Trial:
        future = wait(self._running, return_when=FIRST_COMPLETED).done.pop()
        trial, worker = self._running.pop(future)
        try:
            finished = future.result()
        except BrokenProcessPool:
            return trial.model_copy(update={"status": "failed", "error": PROCESS_DIED})
        self._idle.append(worker)
        return finished

    def close(self) -> None:
        for worker in (*self._idle, *(worker for _, worker in self._running.values())):
            worker.shutdown(kill_workers=True)
        self._folder.remove()


@cache
def _mapped_fold(path: Path) -> Fold:
    fold: Fold = joblib.load(path, mmap_mode="r")
    return fold


def _run_in_worker(task: Task, fold_path: Path, threads: int) -> Trial:
    return run_trial(task, _mapped_fold(fold_path), fixed_cores(threads))
