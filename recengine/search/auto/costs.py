"""Predicting how long a trial or a fit will take, from its work and from the trials so far."""

import math
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

from recengine.algorithms.registry import ALGORITHMS
from recengine.data.dataset import Dataset
from recengine.evaluation.folds import Fold
from recengine.search.auto.families import family_of
from recengine.search.auto.shape import Shape
from recengine.search.tasks import OUT_OF_TIME
from recengine.search.trials import Trial

_PARALLEL_POWER = 0.7  # n cores are n to this power times as fast as one
_PRIOR_WORK = 0.1  # how much measured work it takes to count as much as that guess
_FIXED_WORK = 0.003
_PAIRING_WORK = 3e-8  # an event, when data is first trained on
_NEAREST = 3
_REMEMBERED = 50


class _Timing(NamedTuple):
    work: float
    training: float
    scoring: float | None


class Costs:
    """Until `learn` is told of a trial, predictions depend on nothing but the data and `cores`."""

    def __init__(self, fold: Fold, cores: Callable[[], int]) -> None:
        self._fold, self._cores = fold, cores
        self._shapes: dict[Dataset, Shape] = {}
        self._works: dict[tuple[str, str, Dataset], float] = {}
        self._timings: dict[str, list[_Timing]] = {}

    def shape(self, data: Dataset) -> Shape:
        if data not in self._shapes:
            self._shapes[data] = Shape.of(data)
        return self._shapes[data]

    def learn(self, trial: Trial) -> None:
        seconds: tuple[float, float | None]
        if trial.status == "succeeded":
            seconds = trial.training_seconds or 0, trial.scoring_seconds
        elif trial.error == OUT_OF_TIME and trial.training_seconds is None:
            seconds = 2 * (trial.seconds or 0), None  # all that is known is that it takes longer
        else:
            return
        timing = _Timing(self._work(trial, self._fold.train), *seconds)
        self._timings.setdefault(trial.algorithm, []).append(timing)

    def training(self, trial: Trial, data: Dataset) -> float:
        """The trial's algorithm, with its parameters, on this data."""
        work = self._work(trial, data)
        near = self._nearest(trial)
        rate = median(each.training / each.work for each in near) if near else self._usual_rate()
        return rate * work + (0 if data is self._fold.train else _PAIRING_WORK * data.event_count)

    def scoring(self, trial: Trial) -> float:
        """Of the validation fold, or of the test fold, which is about as large."""
        work = self._work(trial, self._fold.train)
        if near := [each for each in self._nearest(trial) if each.scoring is not None]:
            power = 0.5 if family_of(trial.algorithm).growth else 0
            return float(median((each.scoring or 0) * (work / each.work) ** power for each in near))
        lists = len(self._fold) * self.shape(self._fold.train).list_seconds
        return self._usual_rate() * (_FIXED_WORK + lists * family_of(trial.algorithm).scoring)

    def trial(self, trial: Trial) -> float:
        is_first = trial.algorithm not in self._timings
        startup = family_of(trial.algorithm).startup_seconds if is_first else 0
        return startup + self.training(trial, self._fold.train) + self.scoring(trial)

    def _work(self, trial: Trial, data: Dataset) -> float:
        if (key := (trial.algorithm, repr(trial.params), data)) not in self._works:
            params = ALGORITHMS[trial.algorithm].params.model_construct(**trial.params)
            self._works[key] = family_of(trial.algorithm).work(self.shape(data), params)
        return _FIXED_WORK + self._works[key]

    def _nearest(self, trial: Trial) -> list[_Timing]:
        """The latest timings of its algorithm that are nearest in their work."""
        work, timings = self._work(trial, self._fold.train), self._timings.get(trial.algorithm, [])
        timings = timings[-_REMEMBERED:]
        distances = [abs(math.log(each.work / work)) for each in timings]
        reach = min(distances, default=0) + 0.3
        return [t for t, far in zip(timings, distances, strict=True) if far <= reach][-_NEAREST:]

    def _usual_rate(self) -> float:
        timings = [
            timing
            for name, own in self._timings.items()
            if not family_of(name).startup_seconds
            for timing in own
        ]
        guess = _PRIOR_WORK / float(self._cores() ** _PARALLEL_POWER)
        seconds = guess + sum(each.training for each in timings)
        return seconds / (_PRIOR_WORK + sum(each.work for each in timings))
