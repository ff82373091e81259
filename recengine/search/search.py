"""The search loop: ask the strategy, run the trial, record it, until the budget ends."""

import math
import time
from collections.abc import Callable, Iterable, Sequence

from recengine.algorithms.registry import ALGORITHMS
from recengine.evaluation.folds import Fold
from recengine.parallel.pool import single_threaded_blas
from recengine.search.inheritance import inherited_space, preparing_space
from recengine.search.plan import MAX_TRIALS, Budget, Plan
from recengine.search.runners import Runner
from recengine.search.space import Point, Space
from recengine.search.tasks import Task
from recengine.search.trials import Trial

# The winner is trained twice more, on more data: for the test, and for serving.
_FINAL_FITS = 2.5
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
        runner: Runner,
        started: float,
        earlier: Sequence[Trial],
        on_trial: Callable[[Trial], None],
        precedents: Sequence[Trial] = (),
    ) -> None:
        self._plan, self._fold, self._runner, self._on_trial = plan, fold, runner, on_trial
        self._strategy, self._spaces = plan.create_strategy(), plan.spaces(fold.train)
        self._most_trials = budget.trials or MAX_TRIALS
        self._started, self._seconds = started, budget.seconds or math.inf
        self._trials = {trial.number: trial for trial in earlier}
        self._interrupted = [trial for trial in earlier if trial.status == "running"]
        self._precedents = precedents
        # A model without content only guesses at cold items, so its best trial would mean nothing.
        heirs = plan.algorithms if fold.candidates is None else []
        self._heirs = {name: of for name in heirs if (of := ALGORITHMS[name].starts_from)}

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
        while True:
            while self._runner.room(self._seconds_ahead()) and (trial := self._next_trial()):
                self._record(trial)
                self._start(trial)
            if not self._runner.running:
                return
            self._wait()

    def _start(self, trial: Trial) -> None:
        deadline, now = None, time.time()
        if self._deadline() < math.inf:  # should this trial win, its own final fits must fit in too
            deadline = min(
                self._deadline(), now + (self._started + self._seconds - now) / (1 + _FINAL_FITS)
            )
        plan = self._plan
        self._runner.start(
            Task(trial=trial, metric=plan.metric, seed=plan.seed or 0, deadline=deadline)
        )

    def _wait(self) -> None:
        if finished := self._runner.next_finished():
            self._record(finished)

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
        while self._runner.running:
            self._wait()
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

    def _seconds_ahead(self) -> float:
        """Judged by the trials so far, which also leave in the fold what later ones share."""
        seconds = [trial.seconds for trial in self._trials.values() if trial.seconds is not None]
        if not seconds:
            return 0
        by_trials = (self._most_trials - len(seconds)) * sum(seconds) / len(seconds)
        return min(by_trials, self._deadline() - time.time())
