"""The search loop: ask the strategy, run the trial, record it, until the budget ends."""

import math
import time
from collections.abc import Callable, Sequence

from recengine.evaluation.folds import Fold
from recengine.evaluation.metrics import Metric
from recengine.parallel.pool import Cores, single_threaded_blas
from recengine.search.plan import MAX_TRIALS, Budget, Plan
from recengine.search.runners import Task, TrialProcesses, run_trial
from recengine.search.trials import Trial

# The winner is trained twice more, on more data: for the test, and for serving.
_FINAL_FITS = 2.5
# Below this much work, a trial's serial parts leave further threads mostly idle.
_EVENTS_A_THREAD = 500_000
_SECONDS_THAT_REPAY_A_PROCESS = 8


class Search:
    """`earlier` trials that are still marked as running were interrupted, and run again first."""

    def __init__(
        self,
        plan: Plan,
        budget: Budget,
        fold: Fold,
        cores: Cores,
        started: float,
        earlier: Sequence[Trial],
        on_trial: Callable[[Trial], None],
    ) -> None:
        self._plan, self._fold, self._cores, self._on_trial = plan, fold, cores, on_trial
        self._strategy, self._spaces = plan.create_strategy(), plan.spaces(fold.train)
        self._most_trials = budget.trials or MAX_TRIALS
        self._started, self._seconds = started, budget.seconds or math.inf
        self._trials = {trial.number: trial for trial in earlier}
        self._interrupted = [trial for trial in earlier if trial.status == "running"]
        self._processes: TrialProcesses | None = None

    @property
    def trials(self) -> list[Trial]:
        return [self._trials[number] for number in sorted(self._trials)]

    @property
    def best(self) -> Trial | None:
        scored = (trial for trial in self.trials if trial.score is not None)
        return max(scored, key=lambda trial: trial.score or 0, default=None)

    @property
    def share_done(self) -> float:
        ended = sum(trial.status != "running" for trial in self._trials.values())
        return min(1, max(ended / self._most_trials, (time.time() - self._started) / self._seconds))

    def run(self) -> None:
        try:
            while trial := self._next_trial():
                self._record(trial)
                self._start(trial)
            self._wait_for_room(0)
        finally:
            if self._processes is not None:
                self._processes.close()

    def _start(self, trial: Trial) -> None:
        task = Task(trial, Metric.parse(self._plan.metric), self._plan.seed or 0, self._deadline())
        at_once = self._trials_at_once()
        if at_once == 1:
            self._wait_for_room(0)
            self._record(run_trial(task, self._fold, self._cores))
            return
        if self._processes is None:
            self._processes = TrialProcesses(self._fold)
        self._processes.start(task, max(1, self._cores() // at_once))
        self._wait_for_room(at_once - 1)

    def _wait_for_room(self, still_running: int) -> None:
        while self._processes is not None and len(self._processes) > still_running:
            self._record(self._processes.next_finished())

    def _record(self, trial: Trial) -> None:
        self._trials[trial.number] = trial
        self._on_trial(trial)

    def _deadline(self) -> float:
        if (best := self.best) is None:
            return math.inf
        return self._started + self._seconds - _FINAL_FITS * (best.seconds or 0)

    def _next_trial(self) -> Trial | None:
        if self._interrupted:
            return self._interrupted.pop(0)
        is_late = time.time() > min(self._deadline(), self._started + self._seconds)
        if len(self._trials) >= self._most_trials or (self._trials and is_late):
            return None
        trials = self.trials
        own = {name: [t for t in trials if t.algorithm == name] for name in self._spaces}
        for name in sorted(own, key=lambda name: len(own[name])):
            space = self._spaces[name]
            with single_threaded_blas():
                point = self._strategy.suggest(space, own[name], self._plan.seed or 0)
            if point is not None:
                return Trial(number=len(trials) + 1, algorithm=name, params=space.fixed | point)
        return None

    def _trials_at_once(self) -> int:
        cores = self._cores()
        if self._plan.parallel_trials:
            return min(self._plan.parallel_trials, cores)
        if self._plan.is_repeatable or not (self._processes is not None or self._has_long_to_go()):
            return 1
        return max(1, cores // math.ceil(self._fold.train.event_count / _EVENTS_A_THREAD))

    def _has_long_to_go(self) -> bool:
        """Judged by the trials so far, which also leave in the fold what later ones share."""
        seconds = [trial.seconds for trial in self._trials.values() if trial.seconds is not None]
        if not seconds:
            return False
        by_trials = (self._most_trials - len(seconds)) * sum(seconds) / len(seconds)
        return min(by_trials, self._deadline() - time.time()) > _SECONDS_THAT_REPAY_A_PROCESS
