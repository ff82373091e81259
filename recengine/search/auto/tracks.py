"""One algorithm's part of an automatic search: what it should try next, given its trials so far."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from recengine.algorithms.registry import ALGORITHMS
from recengine.data.dataset import Dataset
from recengine.errors import InvalidInputError
from recengine.search.auto.families import family_of
from recengine.search.auto.refining import Refiner
from recengine.search.auto.shape import Shape
from recengine.search.plan import Plan
from recengine.search.space import Point, Space
from recengine.search.trials import Trial

_GAIN = 0.002  # a smaller one is noise
_STEEP_GAIN = 0.03
_HOPED_GAIN = 0.06  # by a first doubling, as on CiteULike-t
_TRIALS_A_SIZE = 3
_GROWTHS = (2, 1.5)
_SIZE_STEP = 16  # the kernels pad vectors to a multiple of this
_MOST_PRECEDENTS = 2
_FREE = {"iterations", "factors"}  # the others carry over from a trial that differs in these


class Track:
    """All that it knows follows from its trials, so a search resumes from those alone."""

    def __init__(
        self, name: str, plan: Plan, data: Dataset, shape: Shape, precedents: Sequence[Trial]
    ) -> None:
        self.name, self.family = name, family_of(name)
        self.trials: list[Trial] = []
        self.front: list[Trial] = []
        self.best: Trial | None = None
        self.stale = 0
        """How many trials have ended since one that was clearly the best so far, or on the front."""
        self.gain_by_growth = 0.0
        self.grown: list[Point] = []
        """The best trial's parameters at larger sizes, the largest first, while growing pays."""
        self._algorithm, self._objective = ALGORITHMS[name], plan.objective
        self._parent = self._algorithm.starts_from
        self._data, self._shape, self._precedents = data, shape, precedents
        asked = plan.overrides(name)
        growth = self.family.growth
        self._growth = growth if growth and growth.parameter not in asked else None

        fixed = Space.of(self._algorithm, asked).fixed
        prior = self.family.prior(data, shape, fixed)
        searched = self._algorithm.params.search_ranges(fixed, None) | prior.ranges
        settled = {key: value for key, value in prior.start.items() if key not in searched}
        if self._growth:
            settled[self._growth.parameter] = min(self._growth.first, self._most_size)
        space = Space.of(self._algorithm, settled | prior.ranges | asked, data)
        start = {
            key: range_.nearest(prior.start[key]) if key in prior.start else space.start[key]
            for key, range_ in space.ranges.items()
        }
        self._space, self._refiner = replace(space, start=start), Refiner(moves=prior.moves)

    @property
    def move_count(self) -> int:
        return len(self._refiner.moves_in(self._space))

    def update(self, trials: list[Trial]) -> None:
        """`trials` are all those of this algorithm, in order."""
        self.trials, self.best, self.stale = trials, None, 0
        self.front = self._objective.front(trials)
        on_front = {trial.number for trial in self.front}
        highest, record = -math.inf, None
        for trial in trials:
            if trial.score is None:
                self.stale += trial.status != "running"
                continue
            if (standing := self._objective.standing(trial)) > highest:
                self.best, highest = trial, standing
            if record is None or standing > record + _GAIN * abs(record):
                self.stale, record = 0, standing
            else:
                self.stale = 0 if trial.number in on_front else self.stale + 1
        self.gain_by_growth = self._gain_by_growth()
        self.grown = self._grown()

    def trial(self, params: Point) -> Trial:
        """One that is only being considered, and so has no number."""
        return Trial(number=0, algorithm=self.name, params=params)

    @cached_property
    def _openings(self) -> list[Point]:
        """What earlier searches found, if it fits this one; then the prior."""
        known = [params for trial in self._precedents if (params := self._adopted(trial))]
        return [*known[:_MOST_PRECEDENTS], self._space.params(self._space.start)]

    def openings(self, searched: Sequence[Trial] = ()) -> Iterator[Point]:
        """Those not yet tried. The first is followed by smaller forms, for a short budget.

        An algorithm that starts from another first takes over the best that is known of that one:
        from among those `searched` in this search, or else from a precedent (Algorithm 5).
        """
        parents = (t for t in (*searched, *self._precedents) if t.algorithm == self._parent)
        if not self.trials and (parent := next(parents, None)):
            ranges = self._space.ranges
            shared = (ranges.keys() & parent.params.keys()) - {"iterations"}
            yield self._space.params(
                {key: ranges[key].nearest(parent.params[key]) for key in shared}
            )
        if len(self.trials) > _MOST_PRECEDENTS + 1:
            return
        tried = {self._space.identity(trial.params) for trial in self.trials}
        best = self.best
        for params in self._openings:
            # Beside a precedent, the prior gets its chance at the same size.
            sized = self._sized(params, self._size(best)) if best else params
            if self._space.identity(sized) not in tried:
                yield sized
        if self._growth and not self.trials:
            size = self._space.fixed[self._growth.parameter]
            yield from (self._sized(self._openings[0], max(1, size // n)) for n in (1, 2, 4))

    def refinement(self, seed: int, may_model: bool) -> Point | None:
        """A point near the best, at its size. None if no other is left."""
        space, trials = self._at_best_size()
        refiner = self._refiner.model_copy(update={"may_model": may_model})
        point = refiner.suggest(space, self._objective.for_strategy(trials), seed)
        return None if point is None else space.params(point)

    @property
    def wants_to_model(self) -> bool:
        return self._refiner.wants_to_model(*self._at_best_size())

    def _grown(self) -> list[Point]:
        if self._growth is None or (best := self.best) is None:
            return []
        size = self._size(best)
        if self.gain_by_growth < _GAIN or size < max(map(self._size, self.trials)):
            return []
        sizes = (int(min(size * by, self._most_size)) // _SIZE_STEP * _SIZE_STEP for by in _GROWTHS)
        return [self._sized(best.params, each) for each in sizes if each > 1.2 * size]

    def _gain_by_growth(self) -> float:
        """The share by which the best trial beats all smaller ones. Before any, what is hoped for."""
        if (best := self.best) is None or self._growth is None:
            return 0
        size, standing = self._size(best), self._objective.standing
        smaller = [standing(t) for t in self.trials if t.score is not None and self._size(t) < size]
        return standing(best) / max(smaller) - 1 if smaller and max(smaller) > 0 else _HOPED_GAIN

    @property
    def has_grown(self) -> bool:
        return len(set(map(self._size, self.trials))) > 1

    @property
    def grows_steeply(self) -> bool:
        return self.gain_by_growth > _STEEP_GAIN

    @property
    def is_ready_to_grow(self) -> bool:
        """Settings carry over to the next size, where each trial costs several times as much."""
        count = len(self._at_best_size()[1])
        if not self.has_grown:
            return count > _TRIALS_A_SIZE + 1
        return count >= _TRIALS_A_SIZE or self.grows_steeply

    @property
    def _most_size(self) -> int:
        assert self._growth is not None
        return max(2, min(self._growth.most, min(self._shape.users, self._shape.items) // 3))

    def _size(self, trial: Trial) -> int:
        return int(trial.params[self._growth.parameter]) if self._growth else 0

    def _sized(self, params: Point, size: int) -> Point:
        return params | {self._growth.parameter: size} if self._growth else params

    def _at_best_size(self) -> tuple[Space, list[Trial]]:
        if (best := self.best) is None:
            return self._space, self.trials
        size = self._size(best)
        space = replace(self._space, fixed=self._sized(self._space.fixed, size))
        return space, [trial for trial in self.trials if self._size(trial) == size]

    def _adopted(self, precedent: Trial) -> Point | None:
        """Its searched values, unless they were found beside other settings than this search has."""
        if precedent.algorithm != self.name:
            return None
        space = self._space
        try:
            theirs, ours = (
                self._algorithm.parse(params).for_data(self._data).model_dump()
                for params in (precedent.params, space.params(space.start))
            )
        except InvalidInputError:  # stored by a release with other parameters
            return None
        if any(ours[key] != theirs[key] for key in ours.keys() - space.ranges.keys() - _FREE):
            return None
        params = space.params({key: of.nearest(theirs[key]) for key, of in space.ranges.items()})
        if self._growth:
            return self._sized(params, min(theirs[self._growth.parameter], self._most_size))
        return params
