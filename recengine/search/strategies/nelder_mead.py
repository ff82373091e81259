"""The simplex method (Nelder and Mead 1965; Drdak 2018, section 1.3.2.6).

SciPy's optimiser is run from its start for every suggestion. The stored trials answer its questions,
and the first that they cannot answer is the suggestion. A trial without a score counts as the worst,
so while one runs, other workers try what would follow if it turned out badly.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from recengine.arrays import Array
from recengine.search.ranges import Choice, Interval
from recengine.search.space import Point, Space
from recengine.search.strategies.base import Strategy
from recengine.search.trials import Trial

_WORST = 1e100  # finite, since SciPy subtracts losses
_MOST_CHOICES_A_ROUND = 8
_MOST_IDLE_ROUNDS = 3


class _UntriedError(Exception):
    def __init__(self, point: Point) -> None:
        self.point = point


class _Replay:
    def __init__(self, space: Space, trials: Sequence[Trial]) -> None:
        self._space = space
        self._scores = {space.identity(trial.params): trial.score for trial in trials}
        self.asked: set[str] = set()

    def loss(self, point: Point) -> float:
        identity = self._space.identity(self._space.params(point))
        if identity not in self._scores:
            raise _UntriedError(point)
        self.asked.add(identity)
        score = self._scores[identity]
        return _WORST if score is None else -score


class NelderMead(Strategy):
    name = "nelder-mead"
    summary = "Reflects, stretches and shrinks a simplex of trials, and restarts once it is small."

    step: Annotated[float, Field(ge=0.001, le=0.5)] = 0.25
    """The length of a new simplex's edges, as a share of each range."""
    tolerance: Annotated[float, Field(ge=0.0001, le=0.5)] = 0.03
    """The simplex starts afresh when it is no wider than this share of each range."""

    def propose(
        self, space: Space, trials: Sequence[Trial], rng: np.random.Generator
    ) -> Iterator[Point]:
        try:
            self._search(space, _Replay(space, trials))
        except _UntriedError as untried:
            yield untried.point
        yield from space.draw(rng)

    def _search(self, space: Space, replay: _Replay) -> None:
        """Each round starts where the last one ended; or anywhere, if that one gained nothing."""
        rng = np.random.default_rng(0)  # the same on every replay
        origin, idle_rounds = space.start, 0
        while idle_rounds < _MOST_IDLE_ROUNDS:
            asked, before = len(replay.asked), replay.loss(origin)
            end = self._descend(space, _best_choices(space, origin, replay, rng), replay)
            origin = end if replay.loss(end) < before else next(space.draw(rng))
            idle_rounds = 0 if len(replay.asked) > asked else idle_rounds + 1

    def _descend(self, space: Space, origin: Point, replay: _Replay) -> Point:
        from scipy.optimize import minimize  # noqa: PLC0415  # slow to import

        axes = {name: of for name, of in space.ranges.items() if isinstance(of, Interval)}
        if not axes:
            return origin
        corner = np.array([axis.position(origin[name]) for name, axis in axes.items()])

        def point(positions: Array) -> Point:
            moves = zip(axes.items(), positions.tolist(), corner, strict=True)
            return origin | {name: axis.at(to) for (name, axis), to, was in moves if to != was}

        lengths = [max(self.step, 1 / axis.size) for axis in axes.values()]
        edges = np.diag(np.where(corner > 0.5, -1, 1) * lengths)
        simplex = np.vstack([corner, corner + edges])
        # SciPy's own bounds would flatten the simplex against a wall, which it could never leave.
        options = {"initial_simplex": simplex, "xatol": self.tolerance, "fatol": np.inf}
        found = minimize(
            lambda x: replay.loss(point(x)), corner, method="Nelder-Mead", options=options
        )
        return point(found.x)


def _best_choices(space: Space, point: Point, replay: _Replay, rng: np.random.Generator) -> Point:
    """Choices have no direction for a simplex to move in, so each is settled by trying its values."""
    for name, range_ in space.ranges.items():
        if isinstance(range_, Choice):
            order = itertools.islice(rng.permutation(len(range_.values)), _MOST_CHOICES_A_ROUND)
            point = min(
                [point, *(point | {name: range_.values[n]} for n in order)], key=replay.loss
            )
    return point
