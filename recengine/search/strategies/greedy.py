"""Greedy search, one parameter at a time (Drdak 2018, section 1.3.2.3)."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from recengine.search.space import Point, Space
from recengine.search.strategies.base import Strategy, best_point
from recengine.search.trials import Trial

_DRAWS_A_PARAMETER = 30


class Greedy(Strategy):
    name = "greedy"
    summary = "Draws values for one parameter at a time, with the others held at their best."

    samples: Annotated[int, Field(ge=1, le=1000)] = 4
    """How many values a parameter gets before the next one's turn."""

    def propose(
        self, space: Space, trials: Sequence[Trial], rng: np.random.Generator
    ) -> Iterator[Point]:
        yield space.start
        best = best_point(space, trials)
        if best is not None or any(trial.status == "running" for trial in trials):
            turns = [
                name
                for name, range_ in space.ranges.items()
                for _ in range(int(min(self.samples, range_.size - 1)))
            ]
            now = (len(trials) - 1) % len(turns)
            # A parameter that is idle, or has no value left, passes its turn on.
            for name in dict.fromkeys(turns[now:] + turns[:now]):
                for position in rng.random(_DRAWS_A_PARAMETER).tolist():
                    yield (best or space.start) | {name: space.ranges[name].at(position)}
        yield from space.draw(rng)
