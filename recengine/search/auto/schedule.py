"""Which algorithm gets the next trial of an automatic search, and when none does any more."""

import time
from collections.abc import Iterator, Sequence

from recengine.algorithms.registry import ALGORITHMS
from recengine.errors import InvalidInputError
from recengine.memory import free_memory
from recengine.parallel.pool import single_threaded_blas
from recengine.search.auto.blending import parts_of
from recengine.search.auto.closing import Closing
from recengine.search.auto.costs import Costs
from recengine.search.auto.families import family_of
from recengine.search.auto.standings import Standings
from recengine.search.auto.tracks import Track
from recengine.search.search import CAUTION, Setting
from recengine.search.space import Point
from recengine.search.trials import Trial

_PROMISING, _GROWING, _HOPEFUL, _SETTLED = range(4)  # the order in which algorithms are served

_EARLY_SHARE = 0.6  # of the time left: the most for a promising algorithm's first trial and refit
_UNTIMED_SHARE = 0.25  # of the default budget: the most for one trial, where no time is set
_MEMORY_SHARE = 0.5
# Growing cannot wait once there is room for only so many grown trials. Where it pays well, that
# leaves time to grow again.
_ROOM_TO_GROW, _ROOM_TO_GROW_TWICE = 3, 12

# Importing scikit-optimize takes over a second, which only a longer search earns back.
_SPENT_BEFORE_MODELLING, _LEFT_FOR_MODELLING = 3, 15
_MODELLING_SHARE = 0.15


class Schedule:
    def __init__(self, setting: Setting, costs: Costs, closing: Closing) -> None:
        self._setting, self._costs, self._closing = setting, costs, closing
        self._plan, self._shape = setting.plan, costs.shape(setting.fold.train)
        precedents = [part for trial in setting.precedents for part in parts_of(trial)]
        self.tracks = [
            Track(name, self._plan, setting.fold.train, self._shape, precedents)
            for name in self._suitable()
        ]
        self.standings = Standings(self.tracks, self._plan.objective)
        self._modelling_seconds, self._is_held_back = 0.0, False
        self._passed_over: dict[str, str] = {}

    def _suitable(self) -> list[str]:
        names, fold = self._plan.candidates, self._setting.fold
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

    def update(self, trials: Sequence[Trial], changed: Sequence[Trial]) -> None:
        """`trials` are all of the search's, in order."""
        for track in self.tracks:
            if own := [trial for trial in changed if trial.algorithm == track.name]:
                track.update([trial for trial in trials if trial.algorithm == track.name])
                for trial in () if self._plan.is_repeatable else own:
                    self._costs.learn(trial)
        self.standings = Standings(self.tracks, self._plan.objective)

    def choose(self, is_needed: bool) -> Trial | None:
        """A trial without its number. If one `is_needed`, neither time nor memory stands in the way."""
        self._is_held_back = False
        for track in self._in_order_of_claim():
            for trial in map(track.trial, self._proposals(track)):
                if is_needed or (obstacle := self._obstacle(track, trial)) is None:
                    return trial
                self._passed_over[track.name], self._is_held_back = obstacle, True
        return None

    def latest_end(self, trial: Trial) -> float:
        return self._closing.latest_end(trial, self.standings.likely_members)

    def notes(self, has_trials_left: bool) -> Iterator[str]:
        for track in self.tracks:
            if not track.trials and track.name in self._passed_over:
                yield f"{track.name} was not tried: {self._passed_over[track.name]}."
        has_time_left = self._seconds_left > self._setting.horizon / 4
        if has_trials_left and has_time_left and not self._is_held_back:
            yield "The search ended early, as no further trial was likely to pay."

    @property
    def _seconds_left(self) -> float:
        """Where no time is set, the default budget stands in, and never runs down."""
        if self._setting.budget.seconds is None:
            return self._setting.horizon
        return self._setting.ends - time.time()

    def _in_order_of_claim(self) -> list[Track]:
        turns = {track: self._turn(track) for track in self.tracks}
        # A number of trials that was asked for is used up, even where they have stopped paying.
        last = _SETTLED if self._setting.budget.trials else _HOPEFUL
        return [track for track in sorted(turns, key=turns.__getitem__) if turns[track][0] <= last]

    def _turn(self, track: Track) -> tuple[int, float]:
        """Among the hopeful, time goes in proportion to hope (fair queueing)."""
        if not track.trials:
            first = track.trial(next(track.openings()))
            seconds, promise = self._costs.trial(first), track.family.promise(self._shape)
            refit = self._costs.training(first, self._setting.data)
            is_wanted = promise >= 1 or track.name in self._plan.algorithms
            if is_wanted and seconds + refit < _EARLY_SHARE * self._seconds_left:
                return _PROMISING, seconds
            return _HOPEFUL, (seconds - track.family.startup_seconds) / promise
        spent = sum(map(self._seconds_of, track.trials)) * (1 + 1 / len(track.trials))
        if self._must_grow_now(track):
            return _GROWING, spent
        is_settled = self._is_stale(track) and not self.standings.may_grow(track)
        return _SETTLED if is_settled else _HOPEFUL, spent / max(self.standings.hope(track), 1e-9)

    def _seconds_of(self, trial: Trial) -> float:
        if trial.seconds is None or self._plan.is_repeatable:
            return self._costs.trial(trial)
        return trial.seconds

    def _proposals(self, track: Track) -> Iterator[Point]:
        is_cold = self._setting.fold.candidates is not None
        yield from track.openings(() if is_cold else self.standings.bests)
        if all(trial.status == "running" for trial in track.trials):
            return
        if self.standings.may_grow(track) and (
            track.is_ready_to_grow or self._must_grow_now(track) or self._is_stale(track)
        ):
            yield from track.grown
        if self._setting.budget.trials or not self._is_stale(track):
            started, may_model = time.time(), track.wants_to_model and self._has_time_to_model()
            with single_threaded_blas():
                params = track.refinement(self._plan.seed or 0, may_model)
            self._modelling_seconds += may_model * (time.time() - started)
            yield from [] if params is None else [params]

    def _is_stale(self, track: Track) -> bool:
        if track.best is None:
            return track.stale >= 1 + (track.name in self._plan.algorithms)
        has_plenty = 20 * self._costs.trial(track.best) < self._seconds_left
        return track.stale >= self.standings.patience(track) * (1.5 if has_plenty else 1)

    def _must_grow_now(self, track: Track) -> bool:
        if self._plan.is_repeatable or not self.standings.is_near(track):
            return False
        most = _ROOM_TO_GROW_TWICE if track.grows_steeply else _ROOM_TO_GROW
        rooms = [self._room_for(track.trial(params)) for params in track.grown]
        return bool(rooms) and rooms[0] < most and rooms[-1] > CAUTION

    def _room_for(self, trial: Trial) -> float:
        """How many times it would fit in the time that is left for it."""
        return (self.latest_end(trial) - time.time()) / self._costs.trial(trial)

    def _has_time_to_model(self) -> bool:
        spent = time.time() - self._setting.began
        return self._plan.is_repeatable or (
            spent > _SPENT_BEFORE_MODELLING
            and (self._modelling_seconds > 0 or self._seconds_left > _LEFT_FOR_MODELLING)
            and self._modelling_seconds < _MODELLING_SHARE * spent
        )

    def _obstacle(self, track: Track, trial: Trial) -> str | None:
        """Why it should not be started."""
        algorithm, seconds = ALGORITHMS[trial.algorithm], self._costs.trial(trial)
        try:
            needed = algorithm.memory(self._setting.data, algorithm.parse(trial.params))
        except InvalidInputError:  # values that do not go together: the trial will fail and say so
            return None
        if needed > _MEMORY_SHARE * free_memory():
            return f"it needs about {needed / 1e9:.1f} GB of memory"
        if self._setting.budget.seconds:
            is_affordable = self._room_for(trial) > CAUTION
        else:
            is_asked = track.name in self._plan.algorithms and trial.params not in track.grown
            is_affordable = is_asked or seconds < _UNTIMED_SHARE * self._setting.horizon
        rounded = float(f"{seconds:.2g}")
        return None if is_affordable else f"the budget had no room for a trial of {rounded:g} s"
