"""The automatic search: trials as its schedule chooses them, and then a blend of the best."""

import math
from collections.abc import Sequence

from recengine.algorithms.blend import BLEND
from recengine.data.dataset import Dataset
from recengine.errors import RecengineError
from recengine.model import Model
from recengine.search.auto.blending import best_blend, parts_of
from recengine.search.auto.closing import Closing
from recengine.search.auto.costs import Costs
from recengine.search.auto.families import family_of
from recengine.search.auto.schedule import Schedule
from recengine.search.runners import Runner
from recengine.search.search import Listener, Search, Setting
from recengine.search.tasks import TimedPool, explained, run_trial, train_recipe
from recengine.search.trials import Trial
from recengine.training import Recipe

_MOST_MEMBERS = 4
_FEWEST_TRIALS_TO_BLEND = 4


class AutoSearch(Search):
    def __init__(
        self,
        setting: Setting,
        runner: Runner,
        earlier: Sequence[Trial],
        on_trial: Listener,
    ) -> None:
        super().__init__(setting, runner, earlier, on_trial)
        plan, train = self._plan, self._fold.train
        self._costs = Costs(self._fold, (lambda: 2) if plan.is_repeatable else setting.cores)
        self._closing = Closing(setting, self._costs, self._models)
        self._schedule = Schedule(setting, self._costs, self._closing)
        self._schedule.update(self.trials, earlier)
        self._must_blend = plan.algorithms == [BLEND.name]
        self._closing.may_blend = self._must_blend or (
            (not plan.algorithms or BLEND.name in plan.algorithms)
            and len(self._schedule.tracks) > 1
            and self._most_trials >= _FEWEST_TRIALS_TO_BLEND
        )
        if len(train.users) < len(setting.data.users):
            self.notes.append(
                f"The data is large for this budget, so trials learnt from a sample of "
                f"{len(train.users):,} of the {len(setting.data.users):,} users."
            )

    @property
    def entrants(self) -> list[Trial]:
        blends = self._trials_of(BLEND.name) if self._must_blend else []
        return blends or self.trials

    def training_seconds(self, trial: Trial, data: Dataset) -> float:
        return sum(self._costs.training(part, data) for part in parts_of(trial))

    def run(self) -> None:
        self._run_trials()
        if self._closing.may_blend and not self._trials_of(BLEND.name):
            self._blend()
            self._closing.may_blend = False
            if self._setting.budget.trials:  # the one that was set aside, if no blend took it
                self._run_trials()
        self.notes += self._schedule.notes(has_trials_left=len(self._trials) < self._most_trials)

    def _record(self, trial: Trial) -> None:
        super()._record(trial)
        self._schedule.update(self.trials, [trial])

    def _finish(self, trial: Trial) -> None:
        self._closing.is_spread |= trial.score is not None and trial.number not in self._models
        super()._finish(trial)

    def _choose(self) -> Trial | None:
        if (
            self._trials_of(BLEND.name)
            or len(self._trials) + self._closing.may_blend >= self._most_trials
        ):
            return None
        trial = self._schedule.choose(self._needs_a_model)
        return trial and self._new_trial(trial.algorithm, trial.params)

    def _bar(self, trial: Trial) -> float | None:
        share, bests = family_of(trial.algorithm).early_share, self._schedule.standings.bests
        if share is None or not bests or not self._objective.is_plain:
            return None
        if self._costs.training(trial, self._fold.train) < 5 * self._costs.scoring(trial):
            return None  # looking would cost about as much as it could save
        own = (best.score for best in bests if best.algorithm == trial.algorithm)
        # An algorithm's first trial may be of use in a blend, even far behind the best.
        return share * (next(own, None) or (bests[0].score or 0) / 2)

    def _deadline(self, trial: Trial) -> float:
        if trial.algorithm != BLEND.name:
            return self._schedule.latest_end(trial)
        if self._must_blend:
            return math.inf
        return self._setting.ends - self._closing.after_search(parts_of(trial))

    def _worth_keeping(self) -> list[Trial]:
        contenders = self._schedule.standings.contenders if self._closing.may_blend else []
        return super()._worth_keeping() + contenders

    def _members(self) -> list[Trial]:
        """The best that there is time for."""
        members: list[Trial] = []
        for trial in self._schedule.standings.contenders[:_MOST_MEMBERS]:
            if not members or self._closing.may_fit_in([*members, trial]):
                members.append(trial)
            else:
                self.notes.append(f"There was no time to try {trial.algorithm} in a blend.")
        return members

    def _blend(self) -> None:
        members, fewest = self._members(), 1 + self._must_blend
        if self._must_blend and not members:  # the default one, trained as any other trial is
            self._interrupted.append(self._new_trial(BLEND.name, {}))
            self._run_trials()
        if len(members) < (1 if self._must_blend else 2):
            return
        deadline = self._setting.ends - self._closing.after_search(members[:1])
        pool = TimedPool(self._setting.cores, None if self._must_blend else deadline)
        try:
            with explained():
                models = [self._model_of(member, pool) for member in members]
                params, model = best_blend(
                    members, models, self._fold, self._objective, pool, fewest
                )
        except RecengineError as error:
            self.notes.append(f"No blend was made. {error}")
            return
        if len(params["members"]) > 1 or self._must_blend:
            self._record(trial := self._new_trial(BLEND.name, params))
            task, cores = self._task(trial), self._setting.cores
            self._finish(run_trial(task, self._fold, cores, self._keep, model))

    def _model_of(self, trial: Trial, pool: TimedPool) -> Model:
        if trial.number not in self._models:
            recipe = Recipe(trial.algorithm, trial.params)
            self._keep(trial, train_recipe(recipe, self._fold.train, self._seed, pool))
        return self._models[trial.number]
