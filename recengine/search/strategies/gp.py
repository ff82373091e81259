"""Bayesian optimisation with a Gaussian process (Snoek, Larochelle and Adams 2012)."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from recengine.arrays import Array
from recengine.search.ranges import Choice
from recengine.search.space import Point, Space
from recengine.search.strategies.base import Strategy, ranked
from recengine.search.trials import Trial

# A Gaussian process costs the cube of its trials, so a long search shows it only some.
_BEST_REMEMBERED = 30
_LATEST_REMEMBERED = 20
_SPREAD_CANDIDATES = 500
_NEARBY_CANDIDATES = 250
_NEARBY_STEP = 0.1
_TOO_NEAR = 0.04  # to a known trial, in the unit cube, to teach anything new
_SHORTEST_SECONDS = 1e-3


class GaussianProcess(Strategy):
    name = "gp"
    summary = (
        "Starts from the defaults, then tries what a Gaussian process expects to improve most."
    )

    acquisition: Literal["EI", "EIps"] = "EI"
    """Expected improvement, or expected improvement per second of a trial."""
    initial_trials: Annotated[int, Field(ge=2)] = 5
    """How many trials succeed before the Gaussian process takes over from random draws."""

    def propose(
        self, space: Space, trials: Sequence[Trial], rng: np.random.Generator
    ) -> Iterator[Point]:
        yield space.start
        if sum(trial.score is not None for trial in trials) >= self.initial_trials:
            from scipy.spatial.distance import cdist  # noqa: PLC0415

            from recengine.search import skopt_adapter  # noqa: PLC0415  # slow to import

            known = _remembered(trials)
            points, scores = [space.point(trial.params) for trial in known], _scores(known)
            best = points[scores.argmax()]
            candidates = [space.near(best, _NEARBY_STEP, rng) for _ in range(_NEARBY_CANDIDATES)]
            candidates += itertools.islice(space.draw(rng), _SPREAD_CANDIDATES)
            positions, places = _in_unit_cube(space, points), _in_unit_cube(space, candidates)
            merit = skopt_adapter.expected_improvement(positions, scores, places)
            if self.acquisition == "EIps":
                timed = [n for n, trial in enumerate(known) if trial.score is not None]
                seconds = np.maximum([known[n].seconds or 0 for n in timed], _SHORTEST_SECONDS)
                merit /= np.exp(skopt_adapter.predict(positions[timed], np.log(seconds), places))
            is_too_near = cdist(places, positions).min(axis=1) < _TOO_NEAR
            yield from (candidates[n] for n in np.lexsort((-merit, is_too_near)))
        yield from space.draw(rng)


def _in_unit_cube(space: Space, points: Sequence[Point]) -> Array:
    """A choice takes an axis for each of its values, so that all are equally far apart."""
    axes = []
    for name, of in space.ranges.items():
        values = [of.nearest(point[name]) for point in points]
        if isinstance(of, Choice):
            axes.append(np.eye(len(of.values))[list(map(of.values.index, values))] * 0.5**0.5)
        else:
            axes.append(np.array([[of.position(value)] for value in values]))
    return np.hstack(axes)


def _remembered(trials: Sequence[Trial]) -> list[Trial]:
    best = ranked(trials)[:_BEST_REMEMBERED]
    running = [trial for trial in trials if trial.status == "running"]
    chosen = {t.number: t for t in (*best, *trials[-_LATEST_REMEMBERED:], *running)}
    return list(chosen.values())


def _scores(trials: Sequence[Trial]) -> Array:
    """Failed trials count as poor and running ones as middling, which steers the search off both.

    Very poor scores are raised to "poor", or they would flatten the differences among the good.
    """
    poor, middling = np.quantile([t.score for t in trials if t.score is not None], [0.2, 0.5])
    stand_ins = [middling if trial.status == "running" else poor for trial in trials]
    scores = [s if t.score is None else t.score for t, s in zip(trials, stand_ins, strict=True)]
    return np.maximum(scores, poor)
