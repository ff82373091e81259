"""Particle swarm optimisation (Kennedy and Eberhart 1995; Drdak 2018, section 1.3.2.7).

The particles take turns, so each one's trials are its path, and the last two give its velocity. It is
asynchronous: a particle flies towards the best that is known when its turn comes.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from recengine.search.ranges import Interval
from recengine.search.space import Point, Space
from recengine.search.strategies.base import Strategy, best_point
from recengine.search.trials import Trial

_NUDGE = 0.05  # for a particle that has come to rest
_CHANCE_OF_ANY_CHOICE = 0.15


class ParticleSwarm(Strategy):
    name = "pso"
    summary = "Flies a swarm of points, each drawn to its own best place and to the swarm's."

    particles: Annotated[int, Field(ge=2, le=1000)] = 5
    """The first starts at the defaults, and the others at random."""
    inertia: Annotated[float, Field(gt=0, le=1)] = 0.4
    """The share of its velocity that a particle keeps."""
    cognitive: Annotated[float, Field(ge=0, le=4)] = 1.5
    """The strongest pull towards a particle's own best place."""
    social: Annotated[float, Field(ge=0, le=4)] = 1.5
    """The strongest pull towards the swarm's best place."""

    def propose(
        self, space: Space, trials: Sequence[Trial], rng: np.random.Generator
    ) -> Iterator[Point]:
        yield space.start
        path = trials[len(trials) % self.particles :: self.particles]
        swarms_best = best_point(space, trials)
        if not path or swarms_best is None:
            yield from space.draw(rng)
            return
        here = space.point(path[-1].params)
        before = space.point(path[-2].params) if len(path) > 1 else next(space.draw(rng))
        own_best = best_point(space, path) or swarms_best

        moved = {}
        for name, range_ in space.ranges.items():
            pulls = np.array([self.inertia, *rng.uniform(0, [self.cognitive, self.social])])
            values = here[name], own_best[name], swarms_best[name]
            if isinstance(range_, Interval):
                now, own, swarms = map(range_.position, values)
                velocity = now - range_.position(before[name])
                moved[name] = range_.at(float(now + pulls @ [velocity, own - now, swarms - now]))
            elif rng.random() < _CHANCE_OF_ANY_CHOICE:
                moved[name] = range_.at(rng.random())
            else:  # choices have no direction, so the pulls are the odds of taking each value
                moved[name] = values[rng.choice(3, p=pulls / pulls.sum())]
        yield moved
        yield from space.around(moved, _NUDGE, rng)
