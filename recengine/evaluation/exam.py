"""A model beside its rivals, on held-out data that none of them trained on."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from recengine.evaluation.answers import Answers
from recengine.evaluation.comparison import Comparison, Estimate
from recengine.evaluation.estimates import estimate
from recengine.evaluation.folds import Fold
from recengine.evaluation.metrics import COVERAGE, ERRORS, Metric
from recengine.evaluation.segments import Segment, everything, segments_of


@dataclass(frozen=True, eq=False)
class Exam:
    metric: Metric
    answers: Mapping[str, Answers]
    """Of the `model` and `popularity`; and of the `active` recipe and the `meanRating`, if any."""
    active_error: str | None = None
    """Why an active recipe has no answers."""

    @property
    def fold(self) -> Fold:
        return self.answers["model"].fold

    @property
    def value(self) -> float:
        return self.answers["model"].value(self.metric)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """With the active recipe, if there is one, and then with the baseline.

        An active recipe that predicts no ratings is compared by its lists.
        """
        found = []
        for name in ("active", "meanRating" if self.metric.is_error else "popularity"):
            for metric in (self.metric, self._of_lists):
                if name in (estimates := self._estimates(metric, self._whole)):
                    found.append(Comparison.of(name, metric, estimates["model"], estimates[name]))
                    break
        return found

    @cached_property
    def intervals(self) -> dict[str, dict[str, list[float]]]:
        """For each entrant and each metric."""
        found: dict[str, dict[str, list[float]]] = {name: {} for name in self.answers}
        for metric in (*self.metric.with_siblings(), *map(Metric, ERRORS)):
            for name, interval in _intervals(metric, self._estimates(metric, self._whole)).items():
                found[name][str(metric)] = interval
        return found

    @cached_property
    def segments(self) -> list[dict[str, Any]]:
        """Each entrant's figure for light and heavy users, and for head and tail items."""
        # Coverage belongs to all the lists together, so a part of them has none.
        metric = self._of_lists if self.metric.name == COVERAGE else self.metric
        return [
            {
                "name": segment.name,
                "description": segment.description,
                "metric": str(metric),
                "users": estimates["model"].users,
                "values": {name: each.value for name, each in estimates.items()},
                "intervals": _intervals(metric, estimates),
            }
            for segment in segments_of(self.fold)
            if (estimates := self._estimates(metric, segment))
        ]

    def describe(self) -> dict[str, Any]:
        """As JSON."""
        comparisons = [comparison.model_dump(mode="json") for comparison in self.comparisons]
        return {"intervals": self.intervals, "comparisons": comparisons, "segments": self.segments}

    @property
    def _of_lists(self) -> Metric:
        return self.metric.with_siblings()[0]

    @cached_property
    def _whole(self) -> Segment:
        return everything(self.fold)

    def _estimates(self, metric: Metric, segment: Segment) -> dict[str, Estimate]:
        """For each entrant that has this metric."""
        found = {name: estimate(each, metric, segment) for name, each in self.answers.items()}
        return {name: each for name, each in found.items() if each is not None}


def _intervals(metric: Metric, estimates: Mapping[str, Estimate]) -> dict[str, list[float]]:
    """Cut to the values that the metric can take."""
    return {
        name: [max(0.0, interval[0]), interval[1] if metric.is_error else min(1.0, interval[1])]
        for name, each in estimates.items()
        if (interval := each.interval)
    }
