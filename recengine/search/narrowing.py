"""Fixing and narrowing parameters before the main search (Drdak 2018, Algorithm 4).

Random trials show which parameters matter, and a small grid over the two that matter most shows where
they belong. The thesis then adjusts the space by eye. Here a parameter that hardly mattered is fixed at
the best trial's value, and each of the others keeps the part of its range that holds the best trials.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from recengine.errors import InvalidInputError
from recengine.options import Options
from recengine.search.importance import FEWEST_TRIALS, shares
from recengine.search.ranges import Choice, Range
from recengine.search.space import Point, Space
from recengine.search.strategies.base import Strategy, ranked
from recengine.search.strategies.grid import Grid
from recengine.search.strategies.random import RandomSearch
from recengine.search.trials import Trial

_GRID_PARAMETERS = 2
_GOOD_SHARE = 0.25  # of the trials
_FEWEST_GOOD = 3
_MARGIN = 0.15  # of a range, on either side of the good trials


class Narrowed(Options):
    """What the first trials of one algorithm decided."""

    trials: int
    importance: dict[str, float]
    fixed: dict[str, Any]
    ranges: dict[str, Range]
    """What the main search varies."""


class Narrowing(Options):
    """Like a strategy it keeps no state: an algorithm's first trials are the two phases."""

    random_trials: Annotated[int, Field(ge=FEWEST_TRIALS, le=900)] = 10
    """The defaults, then random points."""
    grid_trials: Annotated[int, Field(ge=0, le=100)] = 9
    """Over the two parameters that mattered most, with the others as in the best trial."""
    least_importance: Annotated[float, Field(ge=0, le=1)] = 0.05
    """A parameter with a smaller share of the importance is fixed."""

    @property
    def trials(self) -> int:
        return self.random_trials + self.grid_trials

    def require_room(self, trials: int | None, algorithms: int = 1) -> None:
        if trials is not None and trials <= self.trials * algorithms:
            raise InvalidInputError(
                f"narrowing takes {self.trials} trials of each algorithm, which leaves none of "
                f"{trials} for the main search. Raise budget.trials, or lower "
                "narrowing.randomTrials and narrowing.gridTrials."
            )

    def suggest(
        self, strategy: Strategy, space: Space, trials: Sequence[Trial], seed: int
    ) -> Point | None:
        """As `Strategy.suggest`, with `strategy` as the main search."""
        if not trials:
            return space.start
        if len(trials) < self.trials:
            point = self._on_grid(space, trials, seed)
            return RandomSearch().suggest(space, trials, seed) if point is None else point
        if (narrowed := self.outcome(space, trials)) is None:
            return strategy.suggest(space, trials, seed)
        best = space.point(ranked(trials[: self.trials])[0].params)
        inner = _holding(space, best, narrowed.ranges)
        # Trials count whatever they had for the fixed parameters, since those hardly matter.
        point = strategy.suggest(inner, [t for t in trials if inner.contains(t.params)], seed)
        return None if point is None else best | point

    def outcome(self, space: Space, trials: Sequence[Trial]) -> Narrowed | None:
        """None until both phases have all their trials, or if those told no parameters apart."""
        first = trials[: self.trials]
        if len(first) < self.trials or not (importance := _importance(space, first)):
            return None
        scored = ranked(first)
        good = scored[: max(_FEWEST_GOOD, round(_GOOD_SHARE * len(scored)))]
        least = min(self.least_importance, max(importance.values()))
        fixed, ranges = {}, {}
        for name, range_ in space.ranges.items():
            values = [trial.params[name] for trial in good if name in trial.params]
            if name not in importance or not values:  # too seldom in use to be judged
                ranges[name] = range_
            elif importance[name] < least:
                fixed[name] = space.point(good[0].params)[name]
            else:
                ranges[name] = _spanning(range_, values, first, name)
        return Narrowed(trials=self.trials, importance=importance, fixed=fixed, ranges=ranges)

    def _on_grid(self, space: Space, trials: Sequence[Trial], seed: int) -> Point | None:
        drawn = trials[: self.random_trials]
        if len(drawn) < self.random_trials or not (importance := _importance(space, drawn)):
            return None
        names = list(importance)[:_GRID_PARAMETERS]
        count = max(2, math.floor(self.grid_trials ** (1 / len(names))))
        axes = {name: _middles(space.ranges[name], count) for name in names}
        best = space.point(ranked(drawn)[0].params)
        held = {name: Choice(values=(value,)) for name, value in best.items()}
        grid = replace(space, ranges={**held, **axes}, start=best)
        return Grid().suggest(grid, [t for t in trials if grid.contains(t.params)], seed)


def _importance(space: Space, trials: Sequence[Trial]) -> dict[str, float]:
    return {name: share for name, share in shares(trials).items() if name in space.ranges}


def _middles(range_: Range, count: int) -> Choice:
    """Of `count` equal parts. So coarse a grid would learn little at the very ends."""
    if isinstance(range_, Choice):
        return range_
    return Choice(values=tuple(dict.fromkeys(range_.at((n + 0.5) / count) for n in range(count))))


def _spanning(range_: Range, good: list[Any], trials: Sequence[Trial], name: str) -> Range:
    if isinstance(range_, Choice):  # a value that was never tried is not ruled out
        tried = [t.params[name] for t in trials if name in t.params and t.status != "running"]
        return Choice(values=tuple(v for v in range_.values if v in good or v not in tried))
    low = range_.at(range_.position(min(good)) - _MARGIN)
    high = range_.at(range_.position(max(good)) + _MARGIN)
    if low == high:
        return Choice(values=(low,))
    return range_.model_copy(update={"low": float(low), "high": float(high)})


def _holding(space: Space, best: Point, ranges: dict[str, Range]) -> Space:
    fixed = space.fixed | {name: value for name, value in best.items() if name not in ranges}
    start = {name: range_.nearest(best[name]) for name, range_ in ranges.items()}
    return replace(space, ranges=ranges, fixed=fixed, start=start)
