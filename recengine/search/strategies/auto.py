"""The automatic mode's name among the strategies. Its search is in `recengine.search.auto`."""

from collections.abc import Iterable, Sequence

import numpy as np

from recengine.search.auto.refining import Refiner
from recengine.search.space import Point, Space
from recengine.search.strategies.base import Strategy
from recengine.search.trials import Trial


class Auto(Strategy):
    name = "auto"
    summary = (
        "Needs only a time budget: picks algorithms that suit the data, gives time to those that "
        "win, and blends the best."
    )

    def propose(
        self, space: Space, trials: Sequence[Trial], rng: np.random.Generator
    ) -> Iterable[Point]:
        """How it searches within one algorithm."""
        return Refiner().propose(space, trials, rng)
