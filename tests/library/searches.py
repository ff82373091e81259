"""Searches over planted functions, which train nothing."""

import math

from recengine.search.ranges import Choice, Interval
from recengine.search.space import Space
from recengine.search.trials import Trial

MIXED = Space(
    ranges={
        "rate": Interval(low=1e-4, high=1, log=True),
        "size": Interval(low=2, high=50, integer=True),
        "shape": Choice(values=("round", None, True)),
    },
    fixed={},
    start={"rate": 0.5, "size": 3, "shape": None},
)


def hill(point):
    return -((math.log10(point["rate"]) + 2) ** 2) - ((point["size"] - 30) / 20) ** 2


def succeeding(point):
    return {"score": hill(point), "seconds": 1}


def search(strategy, space, count, outcome=succeeding, seed=0, earlier=(), at_once=1):
    """With `at_once` workers, each suggestion is made while the others' trials still run."""
    trials = list(earlier)
    while len(trials) < count:
        ended = max(0, len(trials) - at_once + 1)
        running = [Trial(number=t.number, algorithm="", params=t.params) for t in trials[ended:]]
        if (point := strategy.suggest(space, trials[:ended] + running, seed)) is None:
            break
        params = space.params(point)
        result = {"status": "succeeded"} | outcome(params)
        trials.append(Trial(number=len(trials) + 1, algorithm="", params=params, **result))
    return trials
