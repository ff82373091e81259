"""Random search (Bergstra and Bengio 2012)."""

from collections.abc import Iterable, Sequence

import numpy as np

from recengine.search.space import Point, Space
from recengine.search.strategies.base import Strategy
from recengine.search.trials import Trial


class RandomSearch(Strategy):
    name = "random"
    summary = "Draws each trial independently from the search ranges."
    reads_results = False

    def propose(
        self, space: Space, trials: Sequence[Trial], rng: np.random.Generator
    ) -> Iterable[Point]:
        return space.draw(rng)
