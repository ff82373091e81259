"""The search loop: choose a trial, run it, record it, until the budget ends."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from recengine.data.dataset import Dataset
from recengine.evaluation.folds import Fold
from recengine.model import Model
from recengine.parallel.pool import Cores
from recengine.search.plan import MAX_TRIALS, Budget, Plan
from recengine.search.runners import Runner
from recengine.search.space import Point
from recengine.search.tasks import Task
from recengine.search.trials import Trial

CAUTION = 1.15  # on every prediction of time

Listener: TypeAlias = Callable[[Trial, float], None]
"""Hears of each trial as it starts and as it ends, with the share of the search that is done."""


@dataclass(frozen=True)
class Setting:
    plan: Plan
    budget: Budget
    data: Dataset
    """All of it, on which the winner will be trained."""
    fold: Fold
    cores: Cores
    began: float
    """In epoch seconds, as if the search had never been interrupted."""
    precedents: Sequence[Trial] = ()
    """Good trials of other searches on the same dataset, the most trusted first."""
    must_retrain_for_test: bool = False

    @property
    def ends(self) -> float:
        return self.began + (self.budget.seconds or math.inf)

    @property
    def horizon(self) -> float:
        return self.plan.horizon(self.data)


class Search(ABC):
    """`earlier` trials that are still marked as running were interrupted, and run again first."""

    def __init__(
        self,
        setting: Setting,
        runner: Runner,
        earlier: Sequence[Trial],
        on_trial: Listener,
    ) -> None:
        self._setting, self._runner, self._on_trial = setting, runner, on_trial
        self._plan, self._fold = setting.plan, setting.fold
        self._objective, self._seed = setting.plan.objective, setting.plan.seed or 0
        self._most_trials = setting.budget.trials or MAX_TRIALS
        self._trials = {trial.number: trial for trial in earlier}
        self._interrupted = [trial for trial in earlier if trial.status == "running"]
        self._models: dict[int, Model] = {}
        self.notes: list[str] = []
        """What a person should know of how the search went."""

    @abstractmethod
    def _choose(self) -> Trial | None:
        """The next trial, or None if there is none for now."""

    @abstractmethod
    def _deadline(self, trial: Trial) -> float:
        """When this trial must end, so that the winner's last fits stay within the budget."""

    @abstractmethod
    def training_seconds(self, trial: Trial, data: Dataset) -> float:
        """About how long a successful trial's model takes to train on this data."""

    @property
    def trials(self) -> list[Trial]:
        return [self._trials[number] for number in sorted(self._trials)]

    @property
    def entrants(self) -> list[Trial]:
        """The trials that may win."""
        return self.trials

    @property
    def best(self) -> Trial | None:
        """If no trial meets the constraints, the one that comes nearest."""
        scored = [trial for trial in self.entrants if trial.score is not None]
        return max(scored, key=self._objective.standing, default=None)

    @property
    def _share_done(self) -> float:
        ended = sum(trial.status != "running" for trial in self._trials.values())
        by_time = (time.time() - self._setting.began) / (self._setting.budget.seconds or math.inf)
        return min(1, max(ended / self._most_trials, by_time))

    def take_model(self, trial: Trial) -> Model | None:
        """The trial's own model, if it is still here. All the others are let go."""
        model = self._models.get(trial.number)
        self._models.clear()
        return model

    def narrowed(self) -> dict[str, Any]:
        """For each algorithm, what Algorithm 4 decided, as JSON."""
        return {}

    def run(self) -> None:
        self._run_trials()

    def _run_trials(self) -> None:
        while True:
            while self._runner.room(self._seconds_ahead()) and (trial := self._next()):
                self._record(trial)
                self._runner.start(self._task(trial), self._keep)
            if not self._runner.running:
                return
            self._await_one()

    def _next(self) -> Trial | None:
        if self._interrupted:
            return self._interrupted.pop(0)
        return self._choose() if len(self._trials) < self._most_trials else None

    def _new_trial(self, algorithm: str, params: Point) -> Trial:
        return Trial(number=len(self._trials) + 1, algorithm=algorithm, params=params)

    def _trials_of(self, algorithm: str) -> list[Trial]:
        return [trial for trial in self.trials if trial.algorithm == algorithm]

    @property
    def _needs_a_model(self) -> bool:
        """Only then may a trial outlast the budget: there is none yet, and none on its way."""
        return self.best is None and not self._runner.running

    def _task(self, trial: Trial) -> Task:
        metric, *also = map(str, self._objective.metrics)
        deadline = math.inf if self._needs_a_model else self._deadline(trial)
        return Task(
            trial=trial,
            metric=metric,
            also=also,
            seed=self._seed,
            began=self._setting.began,
            deadline=deadline if deadline < math.inf else None,
            bar=self._bar(trial),
        )

    def _bar(self, trial: Trial) -> float | None:
        """The score below which this trial is stopped early, if any."""
        return None

    def _seconds_ahead(self) -> float:
        """About how much work is left to spread over local processes, or 0 if none should be."""
        return 0

    def _keep(self, trial: Trial, model: Model) -> None:
        self._models[trial.number] = model

    def _worth_keeping(self) -> list[Trial]:
        """The trials whose models stay in memory."""
        return [best] if (best := self.best) else []

    def _await_one(self) -> None:
        if trial := self._runner.next_finished():
            self._finish(trial)

    def _finish(self, trial: Trial) -> None:
        if trial.score is not None:
            unmet = self._objective.unmet(trial.metrics, trial.latency_ms)
            trial = trial.model_copy(update={"unmet": unmet})
        self._record(trial)
        wanted = {each.number for each in self._worth_keeping()}
        for number in list(self._models):
            if number not in wanted and self._trials[number].status != "running":
                del self._models[number]

    def _record(self, trial: Trial) -> None:
        self._trials[trial.number] = trial
        self._on_trial(trial, self._share_done)
