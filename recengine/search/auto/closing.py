"""How much time the work after the last trial will need: blending, the test, and the last fit."""

import time
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

from recengine.data.dataset import Dataset
from recengine.search.auto.costs import Costs
from recengine.search.search import CAUTION, Setting
from recengine.search.trials import Trial

_CHEAP_TEST_SHARE = 0.03  # of the budget: a fit for the test that is worth setting time aside for
_MIXING_PASSES = 2.5  # over the validation users: for the weights, and then for the blend's trial
# Of the budget. Without it, the last trial could change the predictions enough to crowd out the blend.
_MARGIN_SHARE = 0.035
_HOPE = 0.8
_PLANNED_MEMBERS = 3


@dataclass
class Closing:
    """In seconds, should one trial win, or the blend of several."""

    setting: Setting
    costs: Costs
    at_hand: Container[int]
    """The numbers of the trials whose models are in this process."""
    may_blend: bool = False
    is_spread: bool = False
    """Whether trials have run in other processes, so that the next one may too."""

    def latest_end(self, trial: Trial, leaders: Sequence[Trial]) -> float:
        """In epoch seconds: when it must end, so that there is time to close with it or without it."""
        leaders = leaders[: _PLANNED_MEMBERS if self.may_blend else 1]
        others = [leader for leader in leaders if leader.algorithm != trial.algorithm]
        outcomes = [leaders, [trial, *others] if len(others) < len(leaders) else [trial]]
        seconds = (
            CAUTION * (self._mixing(members) + self._cheap_test_fit(members))
            + self.after_search(members)
            for members in outcomes
        )
        return self.setting.ends - _MARGIN_SHARE * self.setting.horizon - max(seconds)

    def may_fit_in(self, members: Sequence[Trial]) -> bool:
        """Whether to begin blending now. It is hopeful, since blending is stopped if it runs late."""
        seconds = _HOPE * self._mixing(members) + self.after_search(members)
        return time.time() + seconds < self.setting.ends

    def after_search(self, members: Sequence[Trial]) -> float:
        """The test and the fits that cannot be left out."""
        is_retrained_for_test = self.setting.must_retrain_for_test or (
            len(members) == 1 and self._is_elsewhere(members[0])
        )
        fits = self._training(members, self.setting.data) * (1 + is_retrained_for_test)
        return CAUTION * (fits + self._scoring(members))

    def _is_elsewhere(self, trial: Trial) -> bool:
        return self.is_spread if trial.score is None else trial.number not in self.at_hand

    def _cheap_test_fit(self, members: Sequence[Trial]) -> float:
        fit = self._training(members, self.setting.data)
        return fit if fit < _CHEAP_TEST_SHARE * self.setting.horizon else 0

    def _mixing(self, members: Sequence[Trial]) -> float:
        if len(members) < 2:
            return 0
        refits = self._training(filter(self._is_elsewhere, members), self.setting.fold.train)
        return refits + _MIXING_PASSES * self._scoring(members)

    def _training(self, members: Iterable[Trial], data: Dataset) -> float:
        return sum(self.costs.training(member, data) for member in members)

    def _scoring(self, members: Sequence[Trial]) -> float:
        return sum(map(self.costs.scoring, members))
