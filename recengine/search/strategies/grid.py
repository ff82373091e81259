"""Grid search (Drdak 2018, section 1.3.2.1)."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from recengine.search.ranges import Choice
from recengine.search.space import Point, Space
from recengine.search.strategies.base import Strategy
from recengine.search.trials import Trial

_SPREAD_POINTS = 2**14  # more than a search may have trials


class Grid(Strategy):
    name = "grid"
    summary = "Tries every combination of evenly spaced values, and then ends."
    reads_results = False

    levels: Annotated[int, Field(ge=2, le=1000)] = 5
    """How many values a range is cut into, with both ends. A list keeps all of its own."""

    def propose(
        self, space: Space, trials: Sequence[Trial], rng: np.random.Generator
    ) -> Iterator[Point]:
        from scipy.stats import qmc  # noqa: PLC0415  # slow to import

        axes = {name: Choice(values=of.levels(self.levels)) for name, of in space.ranges.items()}
        grid = replace(space, ranges=dict(axes))
        # A budget often ends before the grid does, and row by row it would have seen one corner.
        # Sobol's sequence covers it evenly at any length: from the middle, once its zero is skipped.
        count = min(_SPREAD_POINTS, 2 ** int(grid.size).bit_length())
        yield from map(grid.at, qmc.Sobol(len(axes), scramble=False).random(count)[1:])
        yield from itertools.islice(grid.points(), _SPREAD_POINTS)
