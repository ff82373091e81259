"""The parameters that a search varies for one algorithm, and those that it keeps fixed."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np

from recengine.algorithms.base import Algorithm, Params
from recengine.data.dataset import Dataset
from recengine.errors import InvalidInputError
from recengine.search.ranges import Choice, Interval, Range

Point: TypeAlias = dict[str, Any]

_DRAWS = 500
_LISTABLE_SIZE = 10_000
_STEPS = 60
_STEP_GROWTH = 1.05


@dataclass(frozen=True)
class Space:
    ranges: dict[str, Range]
    fixed: dict[str, Any]
    start: Point
    """The point nearest to the algorithm's defaults."""
    idle: Callable[[Point], Mapping[str, str]] = field(default=lambda params: {}, compare=False)
    """Which parameters have no effect beside these values, and what each would need."""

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
        space = cls(ranges, fixed, start, partial(_idle, algorithm.params))

        unused = space._always_idle()
        for name in overrides:
            if name in unused and (name in varied or not _is_default(algorithm, fixed, name)):
                raise InvalidInputError(
                    f"{prefix}.{name} has an effect only with {unused[name]}. Remove it, or if it "
                    "is meant for another algorithm, put it under that one's name."
                )
        return space.keeping([name for name in ranges if name not in unused])

    def keeping(self, names: list[str]) -> Self:
        """With only these parameters searched."""
        ranges = {name: self.ranges[name] for name in names}
        return replace(self, ranges=ranges, start={name: self.start[name] for name in names})

    @property
    def size(self) -> float:
        """The number of points, counting apart those that differ only in idle parameters."""
        return math.prod(range_.size for range_ in self.ranges.values())

    def points(self) -> Iterator[Point]:
        """Every point of a space whose size is finite."""
        for values in itertools.product(*(range_.values for range_ in self.ranges.values())):
            yield dict(zip(self.ranges, values, strict=True))

    def at(self, positions: Iterable[float]) -> Point:
        """The point at these shares of the ranges."""
        pairs = zip(self.ranges.items(), positions, strict=True)
        return {name: range_.at(float(position)) for (name, range_), position in pairs}

    def draw(self, rng: np.random.Generator) -> Iterator[Point]:
        """Random points; then, so that rare ones are not missed, all those of a small space."""
        yield from map(self.at, rng.random((_DRAWS, len(self.ranges))))
        if self.size <= _LISTABLE_SIZE:
            yield from self.points()

    def near(self, point: Point, step: float, rng: np.random.Generator) -> Point:
        """A random point, typically `step` of each range from this one."""
        return {name: of.near(point[name], step, rng) for name, of in self.ranges.items()}

    def around(self, point: Point, step: float, rng: np.random.Generator) -> Iterator[Point]:
        """Points near this one, then ever further."""
        yield from (self.near(point, step * _STEP_GROWTH**count, rng) for count in range(_STEPS))
        yield from self.draw(rng)

    def point(self, params: Mapping[str, Any]) -> Point:
        """Where a trial lies. The start stands in for the idle parameters that it lacks."""
        return {name: params.get(name, self.start[name]) for name in self.ranges}

    def contains(self, params: Mapping[str, Any]) -> bool:
        return all(self.ranges[name].holds(value) for name, value in self.point(params).items())

    def params(self, point: Point) -> dict[str, Any]:
        """What a trial at this point trains with: the fixed values too, and nothing idle."""
        params = self.fixed | self.start | point
        idle = self.idle(params)
        return {name: value for name, value in params.items() if name not in idle}

    def identity(self, params: Mapping[str, Any]) -> str:
        """Equal for parameters that are the same point, or differ only in idle ones."""
        used = self.params(self.point(params))
        return repr([(name, used[name]) for name in self.ranges if name in used])

    def _always_idle(self) -> dict[str, str]:
        """A parameter may need one value of another, or a combination, so both are looked for."""
        ends = (
            self.start | {name: value}
            for name, range_ in self.ranges.items()
            for value in range_.levels(2)
        )
        unused = dict(self.idle(self.fixed | self.start))
        for point in itertools.chain(ends, self.draw(np.random.default_rng(0))):
            if not unused:
                break
            idle = self.idle(self.fixed | point)
            unused = {name: needed for name, needed in unused.items() if name in idle}
        return unused


def _idle(params: type[Params], values: Point) -> Mapping[str, str]:
    try:
        return params.parse(values).idle()
    except InvalidInputError:  # values that do not go together: their trial will fail and say so
        return {}


def _is_default(algorithm: Algorithm[Any], fixed: Point, name: str) -> bool:
    """A model's stored parameters list the idle ones too, and may be pasted into a space."""
    others = {key: value for key, value in fixed.items() if key != name}
    return bool(getattr(algorithm.parse(others), name) == fixed[name])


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
