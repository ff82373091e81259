"""Simulated annealing (Kirkpatrick, Gelatt and Vecchi 1983; Drdak 2018, section 1.3.2.5)."""

import math
from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from recengine.search.space import Point, Space
from recengine.search.strategies.base import Step, Strategy
from recengine.search.trials import Trial


class Annealing(Strategy):
    name = "annealing"
    summary = "Moves to a neighbour if it is better, and to a worse one ever more rarely."

    temperature: Annotated[float, Field(ge=0, le=1000)] = 0.3
    """At first, a loss of this share of the scores' spread so far is accepted one time in e."""
    cooling: Annotated[float, Field(gt=0, le=1)] = 0.9
    """What multiplies the temperature after each trial."""
    step: Step = 0.15
    """How far a neighbour typically lies, as a share of each range."""

    def propose(
        self, space: Space, trials: Sequence[Trial], rng: np.random.Generator
    ) -> Iterator[Point]:
        yield space.start
        if current := self._current(trials):
            yield from space.around(space.point(current.params), self.step, rng)
        else:
            yield from space.draw(rng)

    def _current(self, trials: Sequence[Trial]) -> Trial | None:
        """Where the chain stands. Every call draws the same numbers, so past moves stay made."""
        current, held, lowest, highest = None, -math.inf, math.inf, -math.inf
        # A loss is below temperature * Exp(1) with Metropolis's probability, exp(-loss / temperature).
        chances = np.random.default_rng(0).exponential(size=len(trials))
        for count, (trial, chance) in enumerate(zip(trials, chances, strict=True)):
            if trial.score is not None:
                lowest, highest = min(lowest, trial.score), max(highest, trial.score)
                temperature = self.temperature * self.cooling**count * (highest - lowest)
                if held - trial.score <= temperature * chance:
                    current, held = trial, trial.score
        return current
