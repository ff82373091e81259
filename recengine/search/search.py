"""The search loop: ask the strategy, run the trial, record it, until the budget ends."""

import math
import time
from collections.abc import Callable, Iterable, Sequence

from recengine.algorithms.registry import ALGORITHMS
from recengine.evaluation.folds import Fold
from recengine.evaluation.metrics import Metric
from recengine.parallel.pool import Cores, single_threaded_blas
from recengine.search.inheritance import inherited_space, preparing_space
from recengine.search.plan import MAX_TRIALS, Budget, Plan
from recengine.search.runners import Task, TrialProcesses, run_trial
from recengine.search.space import Point, Space
from recengine.search.trials import Trial

# The winner is trained twice more, on more data: for the test, and for serving.
_FINAL_FITS = 2.5
# Below this much work, a trial's serial parts leave further threads mostly idle.
_EVENTS_A_THREAD = 500_000
_SECONDS_THAT_REPAY_A_PROCESS = 8
# Of the budget, what may go to the algorithm that another starts from, before that one's first trial.
_PREPARING_SHARE = 1 / 3
_MOST_PREPARING_TRIALS = 10


def _best(trials: Iterable[Trial]) -> Trial | None:
    scored = (trial for trial in trials if trial.score is not None)
    return max(scored, key=lambda trial: trial.score or 0, default=None)


class Search:
    """`earlier` trials that are still marked as running were interrupted, and run again first.

    `precedents` are trials of other searches on the same dataset, for an algorithm to start from.
    """

    def __init__(
        self,
        plan: Plan,
        budget: Budget,
        fold: Fold,
        cores: Cores,
        started: float,
        earlier: Sequence[Trial],
        on_trial: Callable[[Trial], None],
        precedents: Sequence[Trial] = (),
    ) -> None:
        self._plan, self._fold, self._cores, self._on_trial = plan, fold, cores, on_trial
        self._strategy, self._spaces = plan.create_strategy(), plan.spaces(fold.train)
        self._most_trials = budget.trials or MAX_TRIALS
        self._started, self._seconds = started, budget.seconds or math.inf
        self._trials = {trial.number: trial for trial in earlier}
        self._interrupted = [trial for trial in earlier if trial.status == "running"]
        self._precedents = precedents
        # A model without content only guesses at cold items, so its best trial would mean nothing.
        heirs = plan.algorithms if fold.candidates is None else []
        self._heirs = {name: of for name in heirs if (of := ALGORITHMS[name].starts_from)}
        self._processes: TrialProcesses | None = None

    @property
    def trials(self) -> list[Trial]:
        return [self._trials[number] for number in sorted(self._trials)]

    @property
    def entrants(self) -> list[Trial]:
        """The trials that may win: those of the algorithms that were asked for."""
        return [trial for trial in self.trials if trial.algorithm in self._plan.algorithms]

    @property
    def best(self) -> Trial | None:
        return _best(self.entrants)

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
        deadline, now = self._deadline(), time.time()
        if deadline < math.inf:  # should this trial win, its own final fits must fit in too
            deadline = min(
                deadline, now + (self._started + self._seconds - now) / (1 + _FINAL_FITS)
            )
        task = Task(trial, Metric.parse(self._plan.metric), self._plan.seed or 0, deadline)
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
        if len(self._trials) >= self._most_trials or (self.entrants and is_late):
            return None
        for name in sorted(self._spaces, key=lambda name: len(self._trials_of(name))):
            if trial := self._inherit(name) or self._suggest(name, self._spaces[name]):
                return trial
        return None

    def _trials_of(self, algorithm: str) -> list[Trial]:
        return [trial for trial in self.trials if trial.algorithm == algorithm]

    def _suggest(self, algorithm: str, space: Space) -> Trial | None:
        with single_threaded_blas():
            point = self._strategy.suggest(space, self._trials_of(algorithm), self._plan.seed or 0)
        return None if point is None else self._trial(algorithm, space.fixed | point)

    def _trial(self, algorithm: str, params: Point) -> Trial:
        return Trial(number=len(self._trials) + 1, algorithm=algorithm, params=params)

    def _inherit(self, heir: str) -> Trial | None:
        """Algorithm 5: a trial of the short search that comes first, or else the heir's first one."""
        if (parent := self._heirs.get(heir)) is None:
            return None
        own, data = self._trials_of(heir), self._fold.train
        precedent = _best(trial for trial in self._precedents if trial.algorithm == parent)
        if not own and precedent is None and self._has_room_to_prepare(parent):
            space = self._spaces.get(parent) or preparing_space(self._plan, heir, parent, data)
            if trial := self._suggest(parent, space):
                return trial

        del self._heirs[heir]
        # Only trials that end before the heir's first count, so a resumed search finds the same one.
        self._wait_for_room(0)
        before = own[0].number if own else math.inf
        best = precedent or _best(t for t in self._trials_of(parent) if t.number < before)
        if best is None:
            return None
        space = self._spaces[heir] = inherited_space(self._plan, heir, best, data)
        return None if own else self._trial(heir, space.fixed | space.start)

    def _has_room_to_prepare(self, parent: str) -> bool:
        most = min(_MOST_PREPARING_TRIALS, int(self._most_trials * _PREPARING_SHARE))
        is_early = time.time() - self._started < self._seconds * _PREPARING_SHARE
        return len(self._trials_of(parent)) < most and is_early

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
