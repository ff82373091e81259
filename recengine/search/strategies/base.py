"""What every strategy does, and how it avoids repeating itself."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np

from recengine.options import Options
from recengine.search.space import Point, Space
from recengine.search.trials import Trial


class Strategy(Options, ABC):
    """Its fields are its options. It keeps no state, so a search resumes from its trials alone."""

    name: ClassVar[str]
    summary: ClassVar[str]

    def suggest(self, space: Space, trials: Sequence[Trial], seed: int) -> Point | None:
        """A point that none of the trials, finished or running, has; None if there is none left."""
        tried = {space.identity(trial.params) for trial in trials}
        if len(tried) >= space.size:
            return None
        if not space.ranges:
            return {}
        rng = np.random.default_rng([seed, len(trials)])
        untried = (p for p in self.propose(space, trials, rng) if space.identity(p) not in tried)
        return next(untried, None)

    @abstractmethod
    def propose(
        self, space: Space, trials: Sequence[Trial], rng: np.random.Generator
    ) -> Iterable[Point]:
        """Points, the most wanted first. Those that were tried before are passed over."""
