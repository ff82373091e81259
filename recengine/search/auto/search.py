"""The automatic search: which algorithm gets the next trial, when to end, and the blend at the end."""

import math
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from recengine.algorithms.blend import BLEND
from recengine.algorithms.registry import ALGORITHMS
from recengine.data.dataset import Dataset
from recengine.errors import InvalidInputError, RecengineError
from recengine.model import Model
from recengine.parallel.pool import single_threaded_blas
from recengine.search.auto.blending import blended, parts_of, weigh
from recengine.search.auto.closing import Closing
from recengine.search.auto.costs import Costs
from recengine.search.auto.families import family_of
from recengine.search.auto.tracks import Track
from recengine.search.runners import Runner
from recengine.search.search import CAUTION, Search, Setting
from recengine.search.space import Point
from recengine.search.tasks import TimedPool, explained, run_trial, train_recipe
from recengine.search.trials import Trial
from recengine.training import Recipe, free_memory

_EARLY_SHARE = 0.6  # of the time left: the most for a promising algorithm's first trial and refit
_UNTIMED_SHARE = 0.25  # of the default budget: the most for one trial, where no time is set
_MEMORY_SHARE = 0.5
_MARGIN_SHARE = 0.035  # of the budget

# An algorithm's claim on time falls by e with each such share that it is behind the best.
_GAP_SCALE = 0.05
_ERROR_GAP_FACTOR = 8  # errors of good and poor models differ that much less than metrics of lists
_STALE_DISCOUNT = 0.8

_SECONDS_BEFORE_MODELLING = 3  # importing scikit-optimize takes over a second
_MODELLING_SHARE = 0.15

_MOST_MEMBERS = 4
_MEMBER_GAP = 0.15  # no time is set aside for blending an algorithm that is further behind
_FEWEST_TRIALS_TO_BLEND = 4


class AutoSearch(Search):
    def __init__(
        self,
        setting: Setting,
        runner: Runner,
        earlier: Sequence[Trial],
        on_trial: Callable[[Trial], None],
    ) -> None:
        super().__init__(setting, runner, earlier, on_trial)
        plan, train = self._plan, self._fold.train
        self._costs = Costs(self._fold, (lambda: 2) if plan.is_repeatable else setting.cores)
        self._shape, self._horizon = self._costs.shape(train), plan.horizon(setting.data)
        precedents = [part for trial in setting.precedents for part in parts_of(trial)]
        self._tracks = [
            Track(name, plan, train, self._shape, precedents) for name in self._suitable()
        ]
        self._must_blend = plan.algorithms == [BLEND.name]
        self._may_blend = self._must_blend or (
            (not plan.algorithms or BLEND.name in plan.algorithms)
            and len(self._tracks) > 1
            and self._most_trials >= _FEWEST_TRIALS_TO_BLEND
        )
        self._closing = Closing(setting, self._costs, self._is_elsewhere)
        self._modelling_seconds, self._is_held_back, self._is_spread = 0.0, False, False
        self._passed_over: dict[str, str] = {}
        for trial in earlier:
            self._record_in_tracks(trial)
        if len(train.users) < len(setting.data.users):
            self.notes.append(
                f"The data is large for this budget, so trials learnt from a sample of "
                f"{len(train.users):,} of the {len(setting.data.users):,} users."
            )

    def _suitable(self) -> list[str]:
        names, fold = self._plan.candidates, self._fold
        if set(names) <= set(self._plan.algorithms):
            return names
        if fold.candidates is not None:  # only content tells anything of items without events
            names = [name for name in names if "item properties" in ALGORITHMS[name].needs]
        families = {name: family_of(name) for name in names}
        suitable = [
            name
            for name, family in families.items()
            if family.suits(fold, self._shape) and family.is_at_hand()
        ]
        if not suitable:
            raise InvalidInputError(
                "No algorithm that auto tries by itself suits this data, split and space. "
                "Name some in algorithms. The split 'cold-items' needs item properties."
            )
        return suitable

    @property
    def best(self) -> Trial | None:
        return super().best if self._trials_of(BLEND.name) else next(iter(self._bests()), None)

    @property
    def entrants(self) -> list[Trial]:
        blends = self._trials_of(BLEND.name)
        return blends if self._must_blend and blends else self.trials

    def training_seconds(self, trial: Trial, data: Dataset) -> float:
        return sum(self._costs.training(part, data) for part in parts_of(trial))

    def _work(self) -> None:
        self._run_trials()
        if self._may_blend and not self._trials_of(BLEND.name):
            self._blend()
            self._may_blend = False
            if self._setting.budget.trials:  # the one that was set aside, if no blend took it
                self._run_trials()
        self.notes += [
            f"{track.name} was not tried: {self._passed_over[track.name]}."
            for track in self._tracks
            if not track.trials and track.name in self._passed_over
        ]
        is_held_back = self._is_held_back or len(self._trials) >= self._most_trials
        if not is_held_back and self._seconds_left > self._horizon / 4:
            self.notes.append("The search ended early, as no further trial was likely to pay.")

    def _record(self, trial: Trial) -> None:
        super()._record(trial)
        self._record_in_tracks(trial)

    def _record_in_tracks(self, trial: Trial) -> None:
        for track in self._tracks:
            if track.name == trial.algorithm:
                track.update(self._trials_of(track.name))
                if not self._plan.is_repeatable:
                    self._costs.learn(trial)

    # Choosing the next trial

    def _choose(self) -> Trial | None:
        if self._trials_of(BLEND.name) or len(self._trials) + self._may_blend >= self._most_trials:
            return None
        self._is_held_back = False
        for track in self._in_order_of_claim():
            for params in self._proposals(track):
                trial = self._new_trial(track.name, params)
                if (obstacle := self._obstacle(trial)) is None:
                    return trial
                self._passed_over[track.name], self._is_held_back = obstacle, True
        return None

    def _in_order_of_claim(self) -> list[Track]:
        """Each algorithm's time should be in proportion to its hope of gaining (fair queueing)."""

        def turn(track: Track) -> tuple[int, float]:
            if not track.trials:
                first = self._new_trial(track.name, next(track.openings()))
                seconds, promise = self._costs.trial(first), track.family.promise(self._shape)
                is_light = seconds + self._closing.refit(first) < _EARLY_SHARE * self._seconds_left
                is_wanted = promise >= 1 or track.name in self._plan.algorithms
                if is_wanted and is_light:
                    return 0, seconds
                return 1, (seconds - track.family.startup_seconds) / promise
            spent = sum(map(self._seconds_of, track.trials)) * (1 + 1 / len(track.trials))
            hope = math.exp(-self._gap(track) / _GAP_SCALE) * _STALE_DISCOUNT**track.stale
            if self._is_last_chance_to_grow(track):
                return 0, spent
            return 1 + self._is_settled(track), spent / max(hope, 1e-9)

        turns = {track: turn(track) for track in self._tracks}
        # A number of trials that was asked for is used up, even where they have stopped paying.
        last = 2 if self._setting.budget.trials else 1
        return [track for track in sorted(turns, key=turns.__getitem__) if turns[track][0] <= last]

    def _seconds_of(self, trial: Trial) -> float:
        is_measured = trial.seconds is not None and not self._plan.is_repeatable
        return trial.seconds or 0 if is_measured else self._costs.trial(trial)

    def _proposals(self, track: Track) -> Iterator[Point]:
        yield from track.openings(self._bests() if self._fold.candidates is None else ())
        if all(trial.status == "running" for trial in track.trials):
            return
        if self._may_grow(track) and (
            track.is_ready_to_grow or self._is_last_chance_to_grow(track) or self._is_stale(track)
        ):
            yield from track.grown()
        if self._setting.budget.trials or not self._is_stale(track):
            started, may_model = time.time(), track.wants_to_model and self._has_time_to_model()
            with single_threaded_blas():
                params = track.refinement(self._seed, may_model)
            self._modelling_seconds += may_model * (time.time() - started)
            yield from [] if params is None else [params]

    def _gap(self, track: Track) -> float:
        """The share by which it is behind the best, less what growing may yet bring it."""
        own, best = track.best, self._objective.best(self._bests())
        if own is None or (best is not None and own.unmet):
            return 2 * _GAP_SCALE
        fronts = (trial for each in self._tracks for trial in each.front)
        front = {trial.algorithm for trial in self._objective.front(fronts)}
        if best is None or track.name in front or not self._objective.worth(best):
            return 0
        gap = 1 - self._objective.worth(own) / self._objective.worth(best)
        gap *= _ERROR_GAP_FACTOR if self._objective.metric.is_error else 1
        kind = track.family.kind
        if kind and own is not next(
            t for t in self._bests() if family_of(t.algorithm).kind == kind
        ):
            gap *= 2  # it would not even join a blend
        return max(0, gap - 2 * track.gain_by_growth * bool(track.grown()))

    def _is_stale(self, track: Track) -> bool:
        """A leader may fail with every move, both ways; one far behind is given up at once."""
        if track.best is None:
            return track.stale >= 1 + (track.name in self._plan.algorithms)
        has_plenty = 20 * self._costs.trial(track.best) < self._seconds_left
        patience = (2 * track.move_count + 1) * (1.5 if has_plenty else 1)
        return track.stale >= patience * math.exp(-self._gap(track) / (2 * _GAP_SCALE))

    def _may_grow(self, track: Track) -> bool:
        """One that is far behind is grown once, to learn how much it gains."""
        return bool(track.grown()) and (not track.has_grown or self._gap(track) < _MEMBER_GAP)

    def _is_settled(self, track: Track) -> bool:
        return self._is_stale(track) and not self._may_grow(track)

    def _is_last_chance_to_grow(self, track: Track) -> bool:
        if self._plan.is_repeatable or not self._may_grow(track) or self._gap(track) > _MEMBER_GAP:
            return False
        grown = self._new_trial(track.name, track.grown()[0])
        return self._deadline(grown) - time.time() < 3 * self._costs.trial(grown) < math.inf

    def _has_time_to_model(self) -> bool:
        spent = time.time() - self._setting.began
        return self._plan.is_repeatable or (
            min(spent, self._seconds_left / 2) > _SECONDS_BEFORE_MODELLING
            and self._modelling_seconds < _MODELLING_SHARE * spent
        )

    def _obstacle(self, trial: Trial) -> str | None:
        """Why it should not be started. Until there is a model, nothing stands in the way."""
        if self.best is None and not self._runner.running:
            return None
        algorithm, seconds = ALGORITHMS[trial.algorithm], self._costs.trial(trial)
        try:
            needed = algorithm.memory(self._setting.data, algorithm.parse(trial.params))
        except InvalidInputError:  # values that do not go together: the trial will fail and say so
            return None
        if needed > _MEMORY_SHARE * free_memory():
            return f"it needs about {needed / 1e9:.1f} GB of memory"
        if self._setting.budget.seconds:
            is_affordable = time.time() + CAUTION * seconds < self._latest_end(trial)
        else:
            is_first_asked = trial.algorithm in self._plan.algorithms and not self._is_grown(trial)
            is_affordable = is_first_asked or seconds < _UNTIMED_SHARE * self._horizon
        rounded = float(f"{seconds:.2g}")
        return None if is_affordable else f"the budget had no room for a trial of {rounded:g} s"

    def _is_grown(self, trial: Trial) -> bool:
        return any(trial.params in track.grown() for track in self._tracks)

    def _bar(self, trial: Trial) -> float | None:
        share, best = family_of(trial.algorithm).early_share, self.best
        if share is None or best is None or best.score is None or not self._objective.is_plain:
            return None
        if self._costs.training(trial, self._fold.train) < 5 * self._costs.scoring(trial):
            return None  # looking would cost about as much as it could save
        own = [t.score for t in self._trials_of(trial.algorithm) if t.score is not None]
        # An algorithm's first trial may be of use in a blend, even far behind the best.
        return share * (max(own) if own else best.score / 2)

    # Keeping time for the end

    @property
    def _seconds_left(self) -> float:
        """Where no time is set, the default budget stands in, and never runs down."""
        if self._setting.budget.seconds is None:
            return self._horizon
        return self._setting.ends - time.time()

    def _deadline(self, trial: Trial) -> float:
        return math.inf if self.best is None else self._latest_end(trial)

    def _latest_end(self, trial: Trial) -> float:
        """So that there is time to close with it, or without it."""
        if trial.algorithm == BLEND.name:
            return self._setting.ends - self._closing.after_search(parts_of(trial))
        leaders = self._contenders(_MEMBER_GAP)[: _MOST_MEMBERS - 1 if self._may_blend else 1]
        others = [leader for leader in leaders if leader.algorithm != trial.algorithm]
        outcomes = [leaders, [trial]]
        if self._may_blend and len(others) < len(leaders):
            outcomes.append([trial, *others])
        # Without a margin, the last trial could change the predictions enough to crowd out the blend.
        margin = _MARGIN_SHARE * self._horizon
        return self._setting.ends - margin - max(map(self._closing.with_blending, outcomes))

    def _is_elsewhere(self, trial: Trial) -> bool:
        """Whether it left no model here, having run elsewhere or before an interruption; or may not."""
        if trial.score is None:
            return self._is_spread
        return trial.number not in self._models

    def _finish(self, trial: Trial) -> None:
        self._is_spread |= trial.score is not None and trial.number not in self._models
        super()._finish(trial)

    # Blending

    def _bests(self) -> list[Trial]:
        """Each algorithm's best trial, the best first."""
        bests = (track.best for track in self._tracks if track.best is not None)
        return sorted(bests, key=self._objective.standing, reverse=True)

    def _contenders(self, most_gap: float = math.inf) -> list[Trial]:
        """Those that a blend might take: of alike algorithms, only one."""
        near = {track.name for track in self._tracks if self._gap(track) <= most_gap}
        by_kind: dict[str, Trial] = {}
        for trial in self._bests():
            by_kind.setdefault(family_of(trial.algorithm).kind or trial.algorithm, trial)
        return [trial for trial in by_kind.values() if trial.algorithm in near]

    def _worth_keeping(self) -> list[Trial]:
        return super()._worth_keeping() + (self._contenders() if self._may_blend else [])

    def _members(self) -> list[Trial]:
        """The best that there is time for."""
        members: list[Trial] = []
        for trial in self._contenders()[:_MOST_MEMBERS]:
            more = [*members, trial]
            if not members or time.time() + self._closing.with_blending(more) < self._setting.ends:
                members = more
            else:
                self.notes.append(f"There was no time to try {trial.algorithm} in a blend.")
        return members

    def _blend(self) -> None:
        members = self._members()
        if self._must_blend and not members:
            self._interrupted.append(self._new_trial(BLEND.name, {}))
            self._run_trials()
        if len(members) < 2 - self._must_blend:
            return
        deadline = self._setting.ends - self._closing.after_search(members[:1])
        is_timed = deadline < math.inf and not self._must_blend
        pool = TimedPool(self._setting.cores, deadline if is_timed else None)
        try:
            with explained():
                models = [self._model_of(member, pool) for member in members]
                weights = weigh(models, self._fold, self._objective, pool, 1 + self._must_blend)
        except RecengineError as error:
            self.notes.append(f"No blend was made. {error}")
            return
        chosen = [n for n in np.argsort(-weights, kind="stable") if weights[n]]
        if len(chosen) < 2 - self._must_blend:
            return
        shares = [round(float(weights[n]), 3) for n in chosen]
        listed = [
            {"algorithm": members[n].algorithm, "params": members[n].params, "weight": share}
            for n, share in zip(chosen, shares, strict=True)
        ]
        trial = self._new_trial(BLEND.name, {"members": listed})
        self._record(trial)
        task, model = self._task(trial), blended([models[n] for n in chosen], shares)
        task = task if is_timed else task.model_copy(update={"deadline": None})
        self._finish(run_trial(task, self._fold, self._setting.cores, self._keep, model))

    def _model_of(self, trial: Trial, pool: TimedPool) -> Model:
        if trial.number not in self._models:
            recipe = Recipe(trial.algorithm, trial.params)
            self._keep(trial, train_recipe(recipe, self._fold.train, self._seed, pool))
        return self._models[trial.number]
