"""What every strategy does, and how it avoids repeating itself."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from recengine.options import Options
from recengine.search.space import Point, Space
from recengine.search.trials import Trial

Step = Annotated[float, Field(ge=0.001, le=1)]


class Strategy(Options, ABC):
    """Its fields are its options. It keeps no state, so a search resumes from its trials alone."""

    name: ClassVar[str]
    summary: ClassVar[str]
    reads_results: ClassVar[bool] = True
    """If not, its points are the same however many trials run at once."""

    def suggest(self, space: Space, trials: Sequence[Trial], seed: int) -> Point | None:
        """A point that none of the trials, finished or running, has; None if there is none left."""
        tried = {space.identity(trial.params) for trial in trials}
        if len(tried) >= space.size:
            return None
        if not space.ranges:
            return {}
        rng = np.random.default_rng([seed, len(trials)])
        for proposed in self.propose(space, trials, rng):
            # One that derives from a stored trial may lie outside ranges that have since changed.
            point = {name: of.nearest(proposed[name]) for name, of in space.ranges.items()}
            # Judged as it will be stored, which is without its idle parameters.
            if space.identity(space.params(point)) not in tried:
                return point
        return None

    @abstractmethod
    def propose(
        self, space: Space, trials: Sequence[Trial], rng: np.random.Generator
    ) -> Iterable[Point]:
        """Points, the most wanted first. Those that were tried before are passed over."""


def ranked(trials: Iterable[Trial]) -> list[Trial]:
    """Those that have a score, the best first; of equals, the earliest."""
    return sorted((t for t in trials if t.score is not None), key=lambda t: -(t.score or 0))


def best_point(space: Space, trials: Iterable[Trial]) -> Point | None:
    best = ranked(trials)
    return space.point(best[0].params) if best else None
