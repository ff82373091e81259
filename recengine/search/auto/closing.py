"""How much time the work after the last trial will need: blending, the test, and the last fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from recengine.search.auto.costs import Costs
from recengine.search.search import CAUTION, Setting
from recengine.search.trials import Trial

_CHEAP_TEST_SHARE = 0.06  # of the budget: a fit for the test that is worth setting time aside for
_MIXING_PASSES = 3  # over the validation users: for the weights, and then for the blend's trial


@dataclass(frozen=True)
class Closing:
    """In seconds, should one trial win, or the blend of several."""

    setting: Setting
    costs: Costs
    is_elsewhere: Callable[[Trial], bool]
    """Whether a trial's model is not at hand."""

    def refit(self, trial: Trial) -> float:
        return self.costs.training(trial, self.setting.data)

    def after_search(self, members: Sequence[Trial]) -> float:
        fit = sum(map(self.refit, members))
        is_retrained_for_test = (
            self.setting.must_retrain_for_test
            or fit < _CHEAP_TEST_SHARE * (self.setting.budget.seconds or 0)
            or (len(members) == 1 and self.is_elsewhere(members[0]))
        )
        return CAUTION * (fit * (1 + is_retrained_for_test) + self._scoring(members))

    def with_blending(self, members: Sequence[Trial]) -> float:
        if len(members) < 2:
            return self.after_search(members)
        lost = filter(self.is_elsewhere, members)
        refits = sum(self.costs.training(member, self.setting.fold.train) for member in lost)
        mixing = _MIXING_PASSES * self._scoring(members)
        return CAUTION * (refits + mixing) + self.after_search(members)

    def _scoring(self, members: Sequence[Trial]) -> float:
        return sum(map(self.costs.scoring, members))
