"""The values that a search may give one parameter."""

import math
from typing import Annotated, Any, Self, TypeAlias

import numpy as np
from pydantic import Field, model_validator

from recengine.options import Options

_CAUCHY_SCALE = 0.5  # seven moves in ten are then within a step, as with a normal distribution


def two_digits(value: float) -> float:
    return float(f"{value:.2g}")


class Interval(Options):
    """Numbers from `low` to `high`, both included."""

    low: float
    high: float
    log: bool = False
    """Search evenly over the logarithm."""
    integer: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high; to fix the parameter, give one value instead")
        if self.log and self.low <= 0:
            raise ValueError("low must be above 0 on a log scale; raise it or set log to false")
        if self.integer and not (self.low.is_integer() and self.high.is_integer()):
            raise ValueError("low and high must be whole numbers for an integer parameter")
        return self

    @property
    def size(self) -> float:
        return self.high - self.low + 1 if self.integer else math.inf

    @property
    def values(self) -> tuple[int, ...]:
        """Every value of an integer interval."""
        return tuple(range(int(self.low), int(self.high) + 1))

    def nearest(self, value: Any) -> float:
        inside = (
            (self.low + self.high) / 2 if value is None else min(max(value, self.low), self.high)
        )
        return round(inside) if self.integer else float(inside)

    def holds(self, value: Any) -> bool:
        return value is not None and bool(self.low <= value <= self.high)

    def at(self, position: float) -> float:
        """The value that lies this share of the way from `low` to `high`.

        >>> Interval(low=1, high=100, log=True).at(0.5)
        10.0
        """
        if not 0 < position < 1:
            return self.nearest(self.low if position <= 0 else self.high)
        low, high = self._scaled_ends()
        scaled = low + position * (high - low)
        value = math.exp(scaled) if self.log else scaled
        # Four digits of the width are as good as sixteen, and can be read.
        width = min(value, self.high - self.low) if self.log else self.high - self.low
        return self.nearest(round(value, 3 - math.floor(math.log10(width))))

    def position(self, value: float) -> float:
        low, high = self._scaled_ends()
        return ((math.log(value) if self.log else value) - low) / (high - low)

    def near(self, value: float, step: float, rng: np.random.Generator) -> float:
        """A move of about `step` of the range, or enough to reach the next integer.

        Its length is Cauchy's, whose few long leaps free a search from a plateau or a lesser top
        (Szu and Hartley 1987). Those that pass an end by more than a step bounce back.
        """
        step = max(step, 0.5 / self.size)
        position = self.position(value) + _CAUCHY_SCALE * step * rng.standard_cauchy()
        return self.at(position if -step < position < 1 + step else 1 - abs(1 - position % 2))

    def levels(self, count: int) -> tuple[float, ...]:
        """Evenly spaced values with both ends; all of them, if there are no more than `count`."""
        if self.size <= count:
            return self.values
        return tuple(dict.fromkeys(self.at(n / (count - 1)) for n in range(count)))

    def _scaled_ends(self) -> tuple[float, float]:
        """An integer owns the half unit on either side, or the ends would be drawn half as often."""
        margin = 0.5 if self.integer else 0
        low, high = self.low - margin, self.high + margin
        return (math.log(low), math.log(high)) if self.log else (low, high)


class Choice(Options):
    """One of the listed values, which have no order."""

    values: Annotated[tuple[Any, ...], Field(min_length=1, max_length=1000)]

    @property
    def size(self) -> float:
        return len(self.values)

    def nearest(self, value: Any) -> Any:
        return value if value in self.values else self.values[0]

    def holds(self, value: Any) -> bool:
        return value in self.values

    def at(self, position: float) -> Any:
        return self.values[min(int(position * len(self.values)), len(self.values) - 1)]

    def near(self, value: Any, step: float, rng: np.random.Generator) -> Any:
        """No value is nearer than another, so `step` sets the chance of drawing afresh."""
        return self.at(rng.random()) if rng.random() < 2 * step else value

    def levels(self, count: int) -> tuple[Any, ...]:
        return self.values


Range: TypeAlias = Interval | Choice
