"""The parameters that a search varies for one algorithm, and those that it keeps fixed."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from recengine.algorithms.base import Algorithm
from recengine.data.dataset import Dataset
from recengine.errors import InvalidInputError
from recengine.search.ranges import Choice, Interval, Range

Point: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Space:
    ranges: dict[str, Range]
    fixed: dict[str, Any]
    start: Point
    """The point nearest to the algorithm's defaults."""

    @classmethod
    def of(
        cls, algorithm: Algorithm[Any], overrides: Mapping[str, Any], data: Dataset | None = None
    ) -> Self:
        """The declared ranges, overridden by a value, a list of choices or `{"low", "high"}`."""
        prefix = f"space.{algorithm.name}"
        varied = {name: spec for name, spec in overrides.items() if _is_range(spec)}
        fixed = {name: spec for name, spec in overrides.items() if name not in varied}
        params = algorithm.parse(fixed, prefix)
        fixed = {name: getattr(params, name) for name in fixed}
        suited = algorithm.params.search_ranges(fixed, data)
        ranges = {name: range_ for name, range_ in suited.items() if name not in fixed}
        # An override must mean the same when it is checked, without the data, as when it is used.
        declared = algorithm.params.search_ranges(fixed, None)
        for name, spec in varied.items():
            ranges[name] = _overridden(algorithm, name, spec, declared.get(name), fixed)
        defaults = (params if data is None else params.for_data(data)).model_dump()
        start = {name: range_.nearest(defaults[name]) for name, range_ in ranges.items()}
        return cls(ranges, fixed, start)

    @property
    def size(self) -> float:
        return math.prod(range_.size for range_ in self.ranges.values())

    def points(self) -> Iterator[Point]:
        """Every point of a space whose size is finite."""
        for values in itertools.product(*(range_.values for range_ in self.ranges.values())):
            yield dict(zip(self.ranges, values, strict=True))

    def identity(self, params: Mapping[str, Any]) -> str:
        """Equal for parameters that are the same point."""
        return repr([params[name] for name in self.ranges])


def _is_range(spec: Any) -> bool:
    return isinstance(spec, Mapping | list | tuple | Interval | Choice)


def _overridden(
    algorithm: Algorithm[Any], name: str, spec: Any, declared: Range | None, fixed: Point
) -> Range:
    prefix = f"space.{algorithm.name}"

    def checked(value: Any) -> Any:
        return getattr(algorithm.parse(fixed | {name: value}, prefix), name)

    if isinstance(spec, Interval | Choice):
        spec = spec.model_dump(exclude_unset=True)
    if not isinstance(spec, Mapping) or "values" in spec:
        listed = Choice.parse(
            spec if isinstance(spec, Mapping) else {"values": spec}, f"{prefix}.{name}"
        )
        distinct = {repr(value): value for value in map(checked, listed.values)}
        return Choice(values=tuple(distinct.values()))
    inherited = declared.model_dump() if isinstance(declared, Interval) else {}
    interval = Interval.parse(inherited | dict(spec), f"{prefix}.{name}")
    low, high = checked(interval.low), checked(interval.high)
    if isinstance(low, bool) or isinstance(high, bool):
        raise InvalidInputError(f"{prefix}.{name} is not a number; list its choices instead.")
    return interval.model_copy(update={"integer": interval.integer or isinstance(low, int)})
