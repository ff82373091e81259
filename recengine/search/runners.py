"""Where a search's trials run: in this process, or several at once in worker processes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from functools import cache
from pathlib import Path
from typing import TypeAlias

import joblib
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from recengine.evaluation.folds import Fold
from recengine.model import Model
from recengine.parallel.pool import Cores
from recengine.parallel.processes import SharedFolder, start_workers
from recengine.search.tasks import Task, run_trial
from recengine.search.trials import Trial
from recengine.training import fixed_cores

PROCESS_DIED = "The process running this trial died, most likely for lack of memory."

# Below this much work, a trial's serial parts leave further threads mostly idle.
_EVENTS_A_THREAD = 500_000
_SECONDS_THAT_REPAY_A_PROCESS = 8


Keep: TypeAlias = Callable[[Trial, Model], None]


def keep_nothing(trial: Trial, model: Model) -> None:
    pass


class Runner(ABC):
    @property
    @abstractmethod
    def running(self) -> int:
        """The trials that were started, and that `next_finished` has not yet given."""

    @abstractmethod
    def room(self, seconds_ahead: float) -> int:
        """How many trials can start now: at least one, if none is running.

        `seconds_ahead` is about how much work the search has left, or 0 if it cannot tell.
        """

    @abstractmethod
    def start(self, task: Task, keep: Keep = keep_nothing) -> None:
        """Call it only when there is room. `keep` is given the trial's model if that was trained in
        this process, perhaps on another thread."""

    @abstractmethod
    def next_finished(self) -> Trial | None:
        """Waits for a running trial. None means that there may be room, though none has ended."""

    @abstractmethod
    def close(self) -> None:
        """Running trials are given up."""


# Called with the validation fold, the cores, and the most trials to run at once, if there is a limit.
OpenRunner: TypeAlias = Callable[[Fold, Cores, int | None], Runner]


class LocalRunner(Runner):
    """One trial at a time runs in this process, on the `background` executor if there is one.

    Of several at once, each has a process of its own, so one that is killed takes no other with it.
    `on_end` is called, on any thread, whenever `next_finished` has another trial to give.
    """

    def __init__(
        self,
        fold: Fold,
        cores: Cores,
        most: int | None,
        background: Executor | None = None,
        on_end: Callable[[], None] = lambda: None,
    ) -> None:
        self._fold, self._cores, self._most = fold, cores, most
        self._background, self._on_end = background, on_end
        self._at_once = 1
        self._folder: SharedFolder | None = None
        self._idle: list[ProcessPoolExecutor] = []
        self._running: dict[Future[Trial], tuple[Trial, ProcessPoolExecutor | None]] = {}

    @property
    def running(self) -> int:
        return len(self._running)

    def room(self, seconds_ahead: float) -> int:
        cores = self._cores()
        if self._most:
            self._at_once = min(self._most, cores)
        elif self._folder is not None or seconds_ahead > _SECONDS_THAT_REPAY_A_PROCESS:
            threads_a_trial = math.ceil(self._fold.train.event_count / _EVENTS_A_THREAD)
            self._at_once = max(1, cores // threads_a_trial)
        if any(process is None for _, process in self._running.values()):
            return 0  # a trial in this process has all the cores
        return max(0, self._at_once - self.running)

    def start(self, task: Task, keep: Keep = keep_nothing) -> None:
        process = None
        if self._at_once > 1:
            process = self._idle.pop() if self._idle else start_workers(1)
            threads = max(1, self._cores() // self._at_once)
            future = process.submit(_run_in_worker, task, self._shared_fold(), threads)
        elif self._background is not None:
            future = self._background.submit(run_trial, task, self._fold, self._cores, keep)
        else:
            future = Future()
            future.set_result(run_trial(task, self._fold, self._cores, keep))
        self._running[future] = task.trial, process
        future.add_done_callback(lambda _: self._on_end())

    def next_finished(self, wait_seconds: float | None = None) -> Trial | None:
        if not (done := wait(self._running, wait_seconds, FIRST_COMPLETED).done):
            return None
        future = done.pop()
        trial, process = self._running.pop(future)
        try:
            finished = future.result()
        except BrokenProcessPool:
            return trial.model_copy(update={"status": "failed", "error": PROCESS_DIED})
        if process is not None:
            self._idle.append(process)
        return finished

    def close(self) -> None:
        for process in (*self._idle, *(process for _, process in self._running.values())):
            if process is not None:
                process.shutdown(kill_workers=True)
        if self._folder is not None:
            self._folder.remove()

    def _shared_fold(self) -> Path:
        if self._folder is None:
            self._folder = SharedFolder()
            joblib.dump(self._fold, self._folder.path / "fold")
        return self._folder.path / "fold"


@cache
def _mapped_fold(path: Path) -> Fold:
    fold: Fold = joblib.load(path, mmap_mode="r")
    return fold


def _run_in_worker(task: Task, fold_path: Path, threads: int) -> Trial:
    return run_trial(task, _mapped_fold(fold_path), fixed_cores(threads))
