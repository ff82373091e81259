"""Rates per list, with intervals that take users as the independent units."""

from collections import Counter
from math import hypot, sqrt
from typing import Literal, NamedTuple

from scipy.special import stdtrit

from app.services.experiments.design import Outcome
from recengine.evaluation.comparison import CONFIDENCE, FEWEST_FOR_AN_INTERVAL
from recengine.options import Options


class Rate(Options):
    lists: int
    """How many lists led to such an event."""
    users: int
    """How many users had such a list."""
    value: float | None
    interval: tuple[float, float] | None
    difference: float | None = None
    """From the control's value."""
    difference_interval: tuple[float, float] | None = None
    verdict: Literal["better", "worse", "unclear"] | None = None


class _Reach(NamedTuple):
    value: float
    below: float
    above: float


def rates(groups: list[Counter[str]], outcome: Outcome) -> list[Rate]:
    """From each group's totals. The first is the control."""
    # Bonferroni's correction: more groups must not make a false winner likelier.
    strict = 1 - (1 - CONFIDENCE) / (len(groups) - 1)
    control, found = _reach(groups[0], outcome, strict), list[Rate]()
    for sums in groups:
        own = _reach(sums, outcome, CONFIDENCE)
        rate = Rate(
            lists=sums[outcome],
            users=sums[f"users with {outcome}"],
            value=sums[outcome] / sums["lists"] if sums["lists"] else None,
            interval=own and (own.value - own.below, own.value + own.above),
        )
        if found:
            rate = rate.model_copy(update=_beside(_reach(sums, outcome, strict), control))
        found.append(rate)
    return found


def _reach(sums: Counter[str], outcome: Outcome, confidence: float) -> _Reach | None:
    """Wilson's interval, for as many independent lists as would vary as much as these users do."""
    users, lists, hits = sums["users"], sums["lists"], sums[outcome]
    if users < FEWEST_FOR_AN_INTERVAL:
        return None
    rate = hits / lists
    if hits in (0, lists):  # nothing varies yet, so assume that all of a user's lists go alike
        size = lists**2 / sums["lists*lists"]
    else:
        # The delta method's sum of (hits - rate * lists)² over users, times lists², which is exact.
        squares = (
            sums[f"{outcome}*{outcome}"] * lists**2
            - 2 * hits * lists * sums[f"{outcome}*lists"]
            + hits**2 * sums["lists*lists"]
        )
        variance = squares / lists**4 * users / (users - 1)
        size = min(rate * (1 - rate) / variance, lists) if variance else lists
    pull = float(stdtrit(users - 1, (1 + confidence) / 2)) ** 2 / size
    middle = (rate + pull / 2) / (1 + pull)
    half = sqrt(pull * (rate * (1 - rate) + pull / 4)) / (1 + pull)
    below, above = rate - middle + half, middle + half - rate
    return _Reach(rate, min(max(below, 0), rate), min(max(above, 0), 1 - rate))


def _beside(own: _Reach | None, control: _Reach | None) -> dict[str, object]:
    """Newcombe's interval for a difference."""
    if own is None or control is None:
        return {"verdict": "unclear"}
    difference = own.value - control.value
    low = difference - hypot(own.below, control.above)
    high = difference + hypot(own.above, control.below)
    verdict = "better" if low > 0 else "worse" if high < 0 else "unclear"
    return {"difference": difference, "difference_interval": (low, high), "verdict": verdict}
