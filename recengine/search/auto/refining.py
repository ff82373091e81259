"""Improving on a good start: steps from the best point, in turn with a Gaussian process."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from recengine.search.ranges import Choice, Interval
from recengine.search.space import Point, Space
from recengine.search.strategies.base import Strategy, ranked
from recengine.search.strategies.gp import GaussianProcess
from recengine.search.trials import Trial

Move: TypeAlias = dict[str, float]
"""For each parameter that moves, by what share of its range."""

_USUAL_STEP = 0.2
_SCALES = (1, 0.5)
_SAME_PLACE = 0.02  # of each range


class Refiner(Strategy):
    """The steps are those of a pattern search (Hooke and Jeeves 1961), which cost nothing to choose."""

    moves: tuple[Move, ...] = ()
    """Each is tried as given, then backwards."""
    may_model: bool = True
    """Whether there is time for the Gaussian process, and for importing scikit-optimize."""

    def moves_in(self, space: Space) -> list[Move]:
        moves = [move for move in self.moves if move.keys() <= space.ranges.keys()]
        alone = [name for name in space.ranges if all(name not in move for move in moves)]
        return moves + [{name: _USUAL_STEP} for name in alone]

    def wants_to_model(self, space: Space, trials: Sequence[Trial]) -> bool:
        """Every other trial, once each move has been tried both ways."""
        return len(ranked(trials)) > 2 * len(space.ranges) and len(trials) % 2 == 1

    def propose(
        self, space: Space, trials: Sequence[Trial], rng: np.random.Generator
    ) -> Iterator[Point]:
        if not trials:
            yield space.start
        if self.may_model and self.wants_to_model(space, trials):
            points = GaussianProcess(initial_trials=2).propose(space, trials, rng)
            yield from (point for point in points if point is not space.start)
        scored = ranked(trials)
        best = space.point(scored[0].params) if scored else space.start
        before = [space.point(t.params) for t in scored if t.number < scored[0].number]
        tried = [space.point(trial.params) for trial in trials]
        for point in self._steps(space, best, before[0] if before else best, rng):
            if not any(_is_near(space, point, other) for other in tried):
                yield point
        yield from space.around(best, _USUAL_STEP / 2, rng)

    def _steps(
        self, space: Space, best: Point, former: Point, rng: np.random.Generator
    ) -> Iterator[Point]:
        """First further the way that led from the `former` best, then the moves after that one."""
        moves, changed = self.moves_in(space), {n for n in best if best[n] != former[n]}
        stride = {
            name: range_.position(best[name]) - range_.position(former[name])
            for name in changed
            if isinstance(range_ := space.ranges[name], Interval)
        }
        last = next((n for n, move in enumerate(moves) if move.keys() == changed), -1)
        if last >= 0:
            yield from _moved(space, best, stride, 1)
        for scale in _SCALES:
            for move in moves[last + 1 :] + moves[: last + 1]:
                for side in (1, -1) if move in self.moves else rng.permutation([1, -1]).tolist():
                    yield from _moved(space, best, move, side * scale)


def _moved(space: Space, point: Point, move: Move, times: float) -> Iterator[Point]:
    moved = dict(point)
    for name, step in move.items():
        if isinstance(range_ := space.ranges[name], Choice):
            yield from (point | {name: value} for value in range_.values)
        else:
            share = max(abs(step), 1 / range_.size) * np.sign(step) * times
            moved[name] = range_.at(float(range_.position(point[name]) + share))
    yield moved


def _is_near(space: Space, point: Point, other: Point) -> bool:
    return all(
        point[name] == other[name]
        if isinstance(range_, Choice)
        else abs(range_.position(point[name]) - range_.position(other[name])) < _SAME_PLACE
        for name, range_ in space.ranges.items()
    )
