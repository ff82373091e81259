"""The values that a search may give one parameter."""

import math
from typing import Annotated, Any, Self, TypeAlias

from pydantic import Field, model_validator

from recengine.options import Options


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


class Choice(Options):
    """One of the listed values, which have no order."""

    values: Annotated[tuple[Any, ...], Field(min_length=1, max_length=1000)]

    @property
    def size(self) -> float:
        return len(self.values)

    def nearest(self, value: Any) -> Any:
        return value if value in self.values else self.values[0]


Range: TypeAlias = Interval | Choice
