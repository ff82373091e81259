"""Carrying one algorithm's best parameters over to another (Drdak 2018, Algorithm 5).

The thesis fixes the shared parameters. Here they are where the search starts, and those with a range
may still move a little, since content changes how much regularisation is best.
"""

from dataclasses import replace

from recengine.algorithms.registry import ALGORITHMS
from recengine.data.dataset import Dataset
from recengine.search.plan import Plan
from recengine.search.ranges import Interval
from recengine.search.space import Space
from recengine.search.trials import Trial

_LEEWAY = 3


def preparing_space(plan: Plan, heir: str, parent: str, data: Dataset) -> Space:
    """For a parent that was not asked for: it obeys what the plan says of the shared parameters."""
    shared = _shared(heir, parent)
    overrides = {name: spec for name, spec in plan.overrides(heir).items() if name in shared}
    return Space.of(ALGORITHMS[parent], overrides, data)


def inherited_space(plan: Plan, heir: str, best: Trial, data: Dataset) -> Space:
    """The heir's space around `best`. Whatever the plan itself says of a parameter stands."""
    asked, shared = plan.overrides(heir), _shared(heir, best.algorithm)
    inherited = {name: value for name, value in best.params.items() if name in shared}
    searched = Space.of(ALGORITHMS[heir], asked, data).ranges
    settled = {name: value for name, value in inherited.items() if name not in searched}
    space = Space.of(ALGORITHMS[heir], settled | asked, data)

    ranges, start = dict(space.ranges), dict(space.start)
    for name, range_ in space.ranges.items():
        if name in inherited:
            start[name] = middle = range_.nearest(inherited[name])
            if name not in asked and isinstance(range_, Interval):
                low, high = (float(range_.nearest(middle * _LEEWAY**side)) for side in (-1, 1))
                ranges[name] = range_.model_copy(update={"low": low, "high": high})
    return replace(space, ranges=ranges, start=start)


def _shared(heir: str, parent: str) -> set[str]:
    """An iteration is different work in each, so their number does not carry over."""
    own, theirs = (set(ALGORITHMS[name].params.model_fields) for name in (heir, parent))
    return (own & theirs) - {"iterations"}
