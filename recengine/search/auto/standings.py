"""The algorithms of an automatic search side by side: who leads, and how far behind the others are."""

import math
from collections.abc import Sequence

from recengine.search.auto.families import family_of
from recengine.search.auto.tracks import Track
from recengine.search.objectives import Objective
from recengine.search.trials import Trial

# An algorithm's hope of gaining falls by e with each such share that it is behind the best.
_GAP_SCALE = 0.05
_ERROR_GAP_FACTOR = 8  # errors of good and poor models differ that much less than metrics of lists
_STALE_DISCOUNT = 0.8
_NEAR_GAP = 0.15
_RUNNER_UP_GAP = 0.3  # so far behind, an unlike model still adds to the leader


class Standings:
    """As of the tracks' latest trials."""

    def __init__(self, tracks: Sequence[Track], objective: Objective) -> None:
        self._objective = objective
        bests = (track.best for track in tracks if track.best is not None)
        self.bests = sorted(bests, key=objective.standing, reverse=True)
        """Each algorithm's best trial, the best first."""
        by_kind: dict[str, Trial] = {}
        for trial in self.bests:
            by_kind.setdefault(family_of(trial.algorithm).kind or trial.algorithm, trial)
        self.contenders = list(by_kind.values())
        """Those that a blend might take: of alike algorithms, only one."""
        front = objective.front(trial for track in tracks for trial in track.front)
        self._on_front = {trial.algorithm for trial in front}
        self._gaps = {track.name: self._gap(track) for track in tracks}

    @property
    def likely_members(self) -> list[Trial]:
        """The contenders for whose blending it pays to set time aside."""
        return [
            trial
            for place, trial in enumerate(self.contenders)
            if self._gaps[trial.algorithm] <= (_RUNNER_UP_GAP if place < 2 else _NEAR_GAP)
        ]

    def is_near(self, track: Track) -> bool:
        return self._gaps[track.name] < _NEAR_GAP

    def hope(self, track: Track) -> float:
        """That its next trial gains: 1 for a leader whose last one did."""
        return math.exp(-self._gaps[track.name] / _GAP_SCALE) * _STALE_DISCOUNT**track.stale

    def patience(self, track: Track) -> float:
        """A leader may fail with every move, both ways; one far behind is given up at once."""
        return (2 * track.move_count + 1) * math.exp(-self._gaps[track.name] / (2 * _GAP_SCALE))

    def may_grow(self, track: Track) -> bool:
        """One that is far behind is grown once, to learn how much it gains."""
        return bool(track.grown) and (not track.has_grown or self.is_near(track))

    def _gap(self, track: Track) -> float:
        """The share by which it is behind the best, less what growing may yet bring it."""
        own, best = track.best, self._objective.best(self.bests)
        if own is None or (best is not None and own.unmet):
            return 2 * _GAP_SCALE
        if best is None or track.name in self._on_front or not self._objective.worth(best):
            return 0
        gap = 1 - self._objective.worth(own) / self._objective.worth(best)
        gap *= _ERROR_GAP_FACTOR if self._objective.metric.is_error else 1
        gap *= 1 if own in self.contenders else 2
        return max(0, gap - 2 * track.gain_by_growth * bool(track.grown))
