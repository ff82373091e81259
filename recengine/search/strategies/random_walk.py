"""A random walk (Drdak 2018, section 1.3.2.4)."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from recengine.search.space import Point, Space
from recengine.search.strategies.base import Step, Strategy, best_point
from recengine.search.trials import Trial


class RandomWalk(Strategy):
    name = "random-walk"
    summary = "Tries a few neighbours of its place, and moves to the best, even if that is worse."

    neighbours: Annotated[int, Field(ge=1, le=1000)] = 4
    """How many are tried before each move."""
    step: Step = 0.15
    """How far a neighbour typically lies, as a share of each range."""

    def propose(
        self, space: Space, trials: Sequence[Trial], rng: np.random.Generator
    ) -> Iterator[Point]:
        yield space.start
        # After the start, the trials come in sets of neighbours. The last full set made the move.
        latest_end = len(trials) - (len(trials) - 1) % self.neighbours
        for end in range(latest_end, 0, -self.neighbours):
            if place := best_point(space, trials[max(0, end - self.neighbours) : end]):
                yield from space.around(place, self.step, rng)
                return
        yield from space.draw(rng)
