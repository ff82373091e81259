"""Random search (Bergstra and Bengio 2012)."""

from collections.abc import Iterable, Sequence

import numpy as np

from recengine.search.space import Point, Space
from recengine.search.strategies.base import Strategy
from recengine.search.trials import Trial


class RandomSearch(Strategy):
    name = "random"
    summary = "Draws each trial independently from the search ranges."

    def propose(
        self, space: Space, trials: Sequence[Trial], rng: np.random.Generator
    ) -> Iterable[Point]:
        from recengine.search.skopt_adapter import Encoding  # noqa: PLC0415  # slow to import

        return Encoding(space).draw(rng)
