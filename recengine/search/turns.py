"""A search in which the algorithms that were asked for take turns under one strategy."""

import math
import time
from collections.abc import Iterable, Sequence
from typing import Any

from recengine.algorithms.registry import ALGORITHMS
from recengine.data.dataset import Dataset
from recengine.parallel.pool import single_threaded_blas
from recengine.search.inheritance import inherited_space, preparing_space
from recengine.search.runners import Runner
from recengine.search.search import Listener, Search, Setting
from recengine.search.space import Space
from recengine.search.strategies.base import ranked
from recengine.search.trials import Trial

# The winner is trained twice more, on more data: for the test, and for serving.
_FINAL_FITS = 2.5
# Of the budget, what may go to the algorithm that another starts from, before that one's first trial.
_PREPARING_SHARE = 1 / 3
_MOST_PREPARING_TRIALS = 10


def _highest(trials: Iterable[Trial]) -> Trial | None:
    return next(iter(ranked(trials)), None)


class TurnSearch(Search):
    def __init__(
        self,
        setting: Setting,
        runner: Runner,
        earlier: Sequence[Trial],
        on_trial: Listener,
    ) -> None:
        super().__init__(setting, runner, earlier, on_trial)
        plan, fold = self._plan, self._fold
        self._strategy, self._spaces = plan.create_strategy(), plan.spaces(fold.train)
        # A model without content only guesses at cold items, so its best trial would mean nothing.
        heirs = plan.algorithms if fold.candidates is None else []
        self._heirs = {name: of for name in heirs if (of := ALGORITHMS[name].starts_from)}

    @property
    def entrants(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.algorithm in self._plan.algorithms]

    def training_seconds(self, trial: Trial, data: Dataset) -> float:
        return (trial.training_seconds or 0) * data.event_count / self._fold.train.event_count

    def narrowed(self) -> dict[str, Any]:
        if (narrowing := self._plan.narrowing) is None:
            return {}
        outcomes = {
            name: narrowing.outcome(space, self._as_strategy_sees(name))
            for name, space in self._spaces.items()
        }
        return {name: each.model_dump(mode="json") for name, each in outcomes.items() if each}

    def _search_ends(self) -> float:
        best = self.best
        return self._setting.ends - _FINAL_FITS * (best.seconds or 0 if best else 0)

    def _deadline(self, trial: Trial) -> float:
        now = time.time()  # should this trial win, its own final fits must fit in too
        return min(self._search_ends(), now + (self._setting.ends - now) / (1 + _FINAL_FITS))

    def _seconds_ahead(self) -> float:
        """Judged by the trials so far, which also leave in the fold what later ones share."""
        seconds = [trial.seconds for trial in self._trials.values() if trial.seconds is not None]
        if not seconds:
            return 0
        by_trials = (self._most_trials - len(seconds)) * sum(seconds) / len(seconds)
        return min(by_trials, self._search_ends() - time.time())

    def _choose(self) -> Trial | None:
        if self.entrants and time.time() > self._search_ends():
            return None
        for name in sorted(self._spaces, key=lambda name: len(self._trials_of(name))):
            if trial := self._inherit(name) or self._suggest(name, self._spaces[name]):
                return trial
        return None

    def _as_strategy_sees(self, algorithm: str) -> list[Trial]:
        return self._objective.for_strategy(self._trials_of(algorithm))

    def _suggest(self, algorithm: str, space: Space) -> Trial | None:
        asked = space, self._as_strategy_sees(algorithm), self._seed
        narrowing = self._plan.narrowing if algorithm in self._plan.algorithms else None
        with single_threaded_blas():
            strategy = self._strategy
            point = narrowing.suggest(strategy, *asked) if narrowing else strategy.suggest(*asked)
        return None if point is None else self._new_trial(algorithm, space.params(point))

    def _inherit(self, heir: str) -> Trial | None:
        """Algorithm 5: a trial of the short search that comes first, or else the heir's first one."""
        if (parent := self._heirs.get(heir)) is None:
            return None
        own, data = self._trials_of(heir), self._fold.train
        precedents = (trial for trial in self._setting.precedents if trial.algorithm == parent)
        precedent = _highest(precedents)
        if not own and precedent is None and self._has_room_to_prepare(parent):
            space = self._spaces.get(parent) or preparing_space(self._plan, heir, parent, data)
            if trial := self._suggest(parent, space):
                return trial

        del self._heirs[heir]
        # Only trials that end before the heir's first count, so a resumed search finds the same one.
        while self._runner.running:
            self._await_one()
        before = own[0].number if own else math.inf
        best = precedent or _highest(t for t in self._trials_of(parent) if t.number < before)
        if best is None:
            return None
        space = self._spaces[heir] = inherited_space(self._plan, heir, best, data)
        return None if own else self._new_trial(heir, space.params(space.start))

    def _has_room_to_prepare(self, parent: str) -> bool:
        most = min(_MOST_PREPARING_TRIALS, int(self._most_trials * _PREPARING_SHARE))
        seconds = self._setting.budget.seconds or math.inf
        is_early = time.time() - self._setting.began < seconds * _PREPARING_SHARE
        return len(self._trials_of(parent)) < most and is_early
