"""Confidence intervals over users, for one model's figure and for the difference between two."""

from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np
from scipy.special import stdtrit

from recengine.arrays import Array
from recengine.evaluation.metrics import Metric
from recengine.options import Options

CONFIDENCE = 0.95
FEWEST_FOR_AN_INTERVAL = 10
# With fewer users, finding no difference says little about whether there is one.
FEWEST_FOR_A_TIE = 30
_HARMLESS_LOSS = 0.01  # as a share of the baseline

Verdict: TypeAlias = Literal["better", "level", "worse", "unclear"]


@dataclass(frozen=True, eq=False)
class Estimate:
    """A figure measured on some users. It varies as the mean of their `influences` does.

    For a mean over users, those are simply their values. Two estimates from the same users can be
    subtracted, which cancels what is due to some users being easier than others.
    """

    value: float
    influences: Array

    @classmethod
    def of_ratio(cls, sums: Array, counts: Array) -> Self:
        """A mean over events, from each user's sum and count."""
        value = float(sums.sum() / counts.sum())
        return cls(value, (sums - value * counts) / counts.mean())

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.value - other.value, self.influences - other.influences)

    def square_root(self) -> Self:
        root = float(np.sqrt(self.value))
        return type(self)(root, self.influences / (2 * root) if root else self.influences)

    @property
    def users(self) -> int:
        return len(self.influences)

    @property
    def interval(self) -> tuple[float, float] | None:
        """Student's, unless there are too few users to trust it."""
        if self.users < FEWEST_FOR_AN_INTERVAL:
            return None
        error = self.influences.std(ddof=1) / np.sqrt(self.users)
        reach = float(stdtrit(self.users - 1, (1 + CONFIDENCE) / 2) * error)
        return self.value - reach, self.value + reach


class Comparison(Options):
    """A model against a baseline, on the same users."""

    against: str
    metric: str
    users: int
    value: float
    baseline: float
    difference: float
    """The value less the baseline, so for an error a negative one is good."""
    interval: tuple[float, float] | None
    verdict: Verdict
    """`better` or `worse` if the interval excludes zero. Otherwise `level`, if the model is at least
    as good or can have lost 1% at most, and there are 30 users. Otherwise `unclear`."""

    @classmethod
    def of(cls, against: str, metric: Metric, model: Estimate, baseline: Estimate) -> Self:
        difference = model - baseline
        gain = baseline - model if metric.is_error else difference
        return cls(
            against=against,
            metric=str(metric),
            users=model.users,
            value=model.value,
            baseline=baseline.value,
            difference=difference.value,
            interval=difference.interval,
            verdict=_verdict(gain, baseline.value),
        )


def _verdict(gain: Estimate, baseline: float) -> Verdict:
    if gain.interval is None:
        return "unclear"
    least, most = gain.interval
    if least > 0 or most < 0:
        return "better" if least > 0 else "worse"
    if gain.users < FEWEST_FOR_A_TIE or baseline == gain.value == 0:
        return "unclear"
    return "level" if gain.value >= 0 or least >= -_HARMLESS_LOSS * baseline else "unclear"
