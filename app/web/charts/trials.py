"""Charts of a search's trials, all measured on validation data."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from app.web.formats import plain
from recengine.evaluation.metrics import Metric
from recengine.reports import best_so_far
from recengine.search.trials import Trial

_LOG_SPAN = 20


def value_of(trial: Trial, name: str) -> float | None:
    return trial.latency_ms if name == "latency" else trial.metrics.get(name)


class TrialCharts:
    def __init__(self, trials: Sequence[Trial], metric: str) -> None:
        self._metric = metric
        self._colours = {
            name: n for n, name in enumerate(dict.fromkeys(t.algorithm for t in trials))
        }
        self._trials = [t for t in trials if t.status == "succeeded" and metric in t.metrics]

    def progress(self) -> dict[str, Any]:
        steps = [
            {"x": step["seconds"], "y": step["value"], "note": f"Trial {step['trial']}"}
            for step in best_so_far(self._trials, self._metric)
        ]
        end = max((trial.ended_after or 0 for trial in self._trials), default=0)
        steps += [step | {"x": end} for step in steps[-1:]]
        dots = self._dots(lambda trial: trial.ended_after, self._metric)
        return {
            "summary": f"Each trial's {self._metric} as it ended, and the best until then.",
            "x": {"title": "Seconds", "min": 0},
            "y": {"title": self._metric},
            "series": [*dots, {"name": "Best so far", "mark": "steps", "points": steps}],
        }

    def trade_off(self, other: str | None, front: Collection[int]) -> dict[str, Any]:
        """Recall against coverage, unless the job was asked to weigh two other things."""
        cutoff = Metric.parse(self._metric).with_siblings()[0].cutoff
        x, y = (other, self._metric) if other else (f"coverage@{cutoff}", f"recall@{cutoff}")
        series = self._dots(lambda trial: value_of(trial, x), y)
        if front:
            best = [_point(t, value_of(t, x), y) for t in self._trials if t.number in front]
            best.sort(key=lambda point: point["x"])
            series.append({"name": "Pareto front", "mark": "line", "points": best})
        return {
            "title": f"{y} against {x}" if other else "Recall against coverage",
            "summary": "Coverage is the share of the catalogue that is recommended to anyone."
            if x.startswith("coverage")
            else "No trial on the front is beaten on both.",
            "x": {"title": "latency (ms)" if x == "latency" else x},
            "y": {"title": y},
            "series": series,
        }

    def varied(self) -> dict[str, list[str]]:
        """For each algorithm, the parameters that took several values."""
        seen: dict[str, dict[str, set[str]]] = {}
        for trial in self._trials:
            for name, value in trial.params.items():
                seen.setdefault(trial.algorithm, {}).setdefault(name, set()).add(repr(value))
        names = {
            algorithm: [name for name, values in params.items() if len(values) > 1]
            for algorithm, params in seen.items()
            if algorithm != "blend"
        }
        return {algorithm: varied for algorithm, varied in names.items() if varied}

    def effect(self, algorithm: str, name: str) -> dict[str, Any]:
        trials = [t for t in self._trials if t.algorithm == algorithm and name in t.params]
        values = [trial.params[name] for trial in trials]
        axis: dict[str, Any]
        if all(type(value) in (int, float) for value in values):
            axis = {"log": 0 < min(values) * _LOG_SPAN < max(values)}
        else:
            values = [plain(value) for value in values]
            axis = {"labels": sorted(set(values))}
        points = [_point(trial, x, self._metric) for trial, x in zip(trials, values, strict=True)]
        return {
            "summary": f"{self._metric} by {name}",
            "x": axis,
            "y": {},
            "series": [self._series(algorithm, points)],
        }

    def _dots(self, x_of: Callable[[Trial], float | None], y: str) -> list[dict[str, Any]]:
        points: dict[str, list[dict[str, Any]]] = {}
        for trial in self._trials:
            if x_of(trial) is not None and y in trial.metrics:
                points.setdefault(trial.algorithm, []).append(_point(trial, x_of(trial), y))
        return [self._series(algorithm, own) for algorithm, own in points.items()]

    def _series(self, algorithm: str, points: list[dict[str, Any]]) -> dict[str, Any]:
        colour = self._colours[algorithm]
        return {"name": algorithm, "mark": "dots", "colour": colour, "points": points}


def _point(trial: Trial, x: Any, y: str) -> dict[str, Any]:
    return {"x": x, "y": trial.metrics[y], "note": f"Trial {trial.number}"}
