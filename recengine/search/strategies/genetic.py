"""A genetic algorithm (Drdak 2018, section 1.3.2.8).

It is steady-state: a child joins the population as soon as it has a score, in place of the least fit.
So no worker waits for a generation to end.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from recengine.search.space import Point, Space
from recengine.search.strategies.base import Step, Strategy, ranked
from recengine.search.trials import Trial

_CHILDREN = 100


class Genetic(Strategy):
    name = "genetic"
    summary = "Mixes the parameters of two of the best trials, and mutates some of them."

    population: Annotated[int, Field(ge=2, le=1000)] = 6
    """How many of the best trials may be parents. As many come first: the defaults, then random."""
    tournament: Annotated[int, Field(ge=1, le=1000)] = 2
    """A parent is the fittest of this many draws from the population."""
    mutation: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The chance that each of a child's parameters mutates."""
    step: Step = 0.15
    """How far a mutation typically goes, as a share of the range."""

    def propose(
        self, space: Space, trials: Sequence[Trial], rng: np.random.Generator
    ) -> Iterator[Point]:
        yield space.start
        fittest = [space.point(trial.params) for trial in ranked(trials)[: self.population]]
        if len(trials) >= self.population and len(fittest) >= 2:
            yield from (self._child(space, fittest, rng) for _ in range(_CHILDREN))
        yield from space.draw(rng)

    def _child(self, space: Space, fittest: list[Point], rng: np.random.Generator) -> Point:
        parents = rng.integers(len(fittest), size=(2, self.tournament)).min(axis=1)
        child = {name: fittest[rng.choice(parents)][name] for name in space.ranges}
        return child | {
            name: range_.near(child[name], self.step, rng)
            for name, range_ in space.ranges.items()
            if rng.random() < self.mutation
        }
