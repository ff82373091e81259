"""What makes one trial better than another: a metric, perhaps a second one, and constraints."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import model_validator

from recengine.arrays import Array
from recengine.evaluation.metrics import ERRORS, Metric
from recengine.options import Options
from recengine.search.trials import Trial

LATENCY = "latency"
_TINY = 1e-12


def parse_measure(text: str) -> str:
    """The usual spelling of a metric, or of `latency`."""
    return LATENCY if text.lower() == LATENCY else str(Metric.parse(text))


class Bounds(Options):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give min, max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min must not be above max")
        return self

    def excess(self, value: float) -> float:
        """How far the value lies outside, as a share of the bound that it passes."""
        for bound, side in ((self.min, -1), (self.max, 1)):
            if bound is not None and side * (value - bound) > 0:
                return abs(value - bound) / (abs(bound) or 1)
        return 0

    def complaint(self, name: str, value: float) -> str:
        unit = " ms" if name == LATENCY else ""
        is_low = self.min is not None and value < self.min
        bound = f"below the floor of {self.min}" if is_low else f"above the ceiling of {self.max}"
        return f"{name} is {value:.4g}{unit}, {bound}"


@dataclass(frozen=True)
class Objective:
    metric: Metric
    trade_off: str | None
    constraints: Mapping[str, Bounds]

    @property
    def metrics(self) -> list[Metric]:
        """Those that each trial must report, the tuned one first."""
        others = (name for name in (self.trade_off, *self.constraints) if name and name != LATENCY)
        return [self.metric, *map(Metric.parse, others)]

    @property
    def is_plain(self) -> bool:
        """Whether the metric alone decides."""
        return not (self.trade_off or self.constraints)

    def unmet(self, metrics: Mapping[str, float], latency_ms: float | None) -> list[str]:
        values = {**metrics, LATENCY: latency_ms or 0}
        return [
            bounds.complaint(name, values[name]) if name in values else f"it has no {name}"
            for name, bounds in self.constraints.items()
            if name not in values or bounds.excess(values[name])
        ]

    def excess(self, trial: Trial) -> float:
        """How far a scored trial is from meeting the constraints."""
        return sum(bounds.excess(_value(trial, name)) for name, bounds in self.constraints.items())

    def worth(self, trial: Trial) -> float:
        """Of a scored trial: never negative, and the higher the better, if it meets the constraints.

        With a trade-off it is the geometric mean of the two, to which neither's scale matters.
        """
        return math.pow(math.prod(sides := self._sides(trial)), 1 / len(sides))

    def standing(self, trial: Trial) -> float:
        """Its worth; or, if it breaks the constraints, below zero by how far."""
        return -excess if (excess := self.excess(trial)) else self.worth(trial)

    def best(self, trials: Iterable[Trial]) -> Trial | None:
        return max(_eligible(trials), key=self.worth, default=None)

    def front(self, trials: Iterable[Trial]) -> list[Trial]:
        """The trials that no other beats on both sides of the trade-off, the most accurate first."""
        front: list[Trial] = []
        for trial in sorted(
            _eligible(trials if self.trade_off else ()), key=self._sides, reverse=True
        ):
            if not front or self._sides(trial)[1] > self._sides(front[-1])[1]:
                front.append(trial)
        return front

    def for_strategy(self, trials: Sequence[Trial]) -> list[Trial]:
        """The trials, with as their `score` the one number that a strategy should raise.

        One that breaks a constraint scores below all that do not, and the lower the further it is off.
        """
        scored = [trial for trial in trials if trial.score is not None]
        if not scored or self.is_plain:
            return list(trials)
        excess = np.array([self.excess(trial) for trial in scored])
        merits = np.array([trial.score for trial in scored], float)
        if (is_eligible := excess == 0).any() and self.trade_off:
            merits[is_eligible] = _leads(np.array([self._sides(t) for t in scored])[is_eligible])
        eligible = merits[is_eligible] if is_eligible.any() else np.zeros(1)
        step = float(np.ptp(eligible)) or 1
        merits = np.where(is_eligible, merits, eligible.min() - step * np.log1p(excess))
        by_number = dict(zip((trial.number for trial in scored), merits.tolist(), strict=True))
        return [trial.model_copy(update={"score": by_number.get(trial.number)}) for trial in trials]

    def _sides(self, trial: Trial) -> tuple[float, ...]:
        """Each figure that counts, turned over if less of it is better."""
        names = [str(self.metric), *filter(None, [self.trade_off])]
        return tuple(
            1 / (_value(trial, name) + _TINY) if name in (*ERRORS, LATENCY) else _value(trial, name)
            for name in names
        )


def _value(trial: Trial, name: str) -> float:
    return trial.latency_ms or 0 if name == LATENCY else trial.metrics[name]


def _eligible(trials: Iterable[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.score is not None and not trial.unmet]


def _leads(points: Array) -> Array:
    """Each point's lead over its nearest rival, on its better side: Balling's maximin fitness.

    It is positive only on the Pareto front, and highest where the front is thin, or ends.
    """
    scaled = points / np.maximum(np.ptp(points, axis=0), _TINY)
    leads = np.zeros(len(points))
    for number, point in enumerate(scaled if len(points) > 1 else ()):
        leads[number] = np.delete((point - scaled).max(axis=1), number).min()
    return leads
