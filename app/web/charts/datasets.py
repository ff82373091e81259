"""Charts of a dataset's events."""

from collections import Counter
from datetime import date, timedelta
from typing import Any

import numpy as np

from app.services.statistics import NO_DAY, Statistics
from app.web.formats import KIND_NAMES, count, percent
from recengine.data.feedback import Kind

_EPOCH = date(1970, 1, 1)
_LAST_DAY = (date.max - _EPOCH).days
_MOST_BARS = 120
_TAIL_POINTS = 150
_HEAD_SHARE = 0.2

# Each gives a day's period a number, and a number its name.
_PERIODS: dict[str, tuple[Any, Any]] = {
    "day": (date.toordinal, lambda n: _day(date.fromordinal(n))),
    "week": (lambda day: (day.toordinal() - 1) // 7, lambda n: _day(date.fromordinal(n * 7 + 1))),
    "month": (
        lambda day: day.year * 12 + day.month - 1,
        lambda n: f"{date(n // 12, n % 12 + 1, 1):%b %Y}",
    ),
    "year": (lambda day: day.year, str),
}


def _day(day: date) -> str:
    return f"{day.day} {day:%b %Y}"


def activity(figures: Statistics) -> dict[str, Any] | None:
    """None if no event has a time."""
    dated = [
        (_EPOCH + timedelta(min(day, _LAST_DAY)), kind, events)
        for (day, kind), events in figures.by_day.items()
        if day != NO_DAY
    ]
    if not dated:
        return None
    first, last = min(dated)[0], max(dated)[0]
    fitting = (name for name, (of, _) in _PERIODS.items() if of(last) - of(first) < _MOST_BARS)
    period = next(fitting, "year")
    number_of, name_of = _PERIODS[period]
    sums: Counter[tuple[Kind, int]] = Counter()
    for day, kind, events in dated:
        sums[kind, number_of(day)] += round(events)
    names = {n: name_of(n) for n in range(number_of(first), number_of(last) + 1)}
    untimed = sum(events for (day, _), events in figures.by_day.items() if day == NO_DAY)
    return {
        "summary": f"Events by {period}, from {_day(first)} to {_day(last)}."
        + (f" Without a time: {count(untimed)}." if untimed else ""),
        "x": {"labels": list(names.values())},
        "y": {},
        "series": [
            {"name": KIND_NAMES[kind], "mark": "bar", "colour": colour}
            | {"points": [{"x": name, "y": sums[kind, n]} for n, name in names.items()]}
            for colour, kind in enumerate(sorted({kind for kind, _ in sums}))
        ],
    }


def long_tail(figures: Statistics) -> dict[str, Any] | None:
    events = figures.by_item
    if not len(events):
        return None
    shares = np.cumsum(events) / events.sum()
    head = max(1, round(len(events) * _HEAD_SHARE))
    # The curve bends most at its start.
    ranks = np.unique(np.ceil(np.linspace(0, 1, _TAIL_POINTS)[1:] ** 2 * len(events)).astype(int))
    unseen = 0 if figures.is_estimate else figures.items - len(events)
    points = [
        {"x": rank, "y": round(events[rank - 1])}
        | {"note": f"The first {rank:,} have {percent(shares[rank - 1])} of all events"}
        for rank in ranks.tolist()
    ]
    return {
        "summary": f"The top fifth of the items have {percent(shares[head - 1])} of the events."
        + (f" Items with none: {count(unseen)}." if unseen else ""),
        "x": {"title": "Items, most popular first", "max": len(events)},
        "y": {"title": "Events"},
        "series": [{"name": "Events", "mark": "area", "colour": 0, "points": points}],
    }
