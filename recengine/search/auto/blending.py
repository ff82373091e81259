"""Making a blend of models that trials have already trained."""

from dataclasses import replace
from typing import Any

import numpy as np

from recengine.algorithms.blend import BLEND
from recengine.arrays import Array
from recengine.evaluation.evaluator import list_milliseconds
from recengine.evaluation.folds import Fold
from recengine.model import Model
from recengine.scoring.blend import blend_of
from recengine.search.auto.mixing import Mixer, best_weights
from recengine.search.objectives import LATENCY, Objective
from recengine.search.tasks import TimedPool
from recengine.search.trials import Trial

# Unless the plan sets a ceiling, a blend's list may take the longest of these.
_QUICK_MS = 4.0
_QUICK_MS_AN_ITEM = 1 / 2000
_TIMES_THE_BEST_MEMBER = 1.5
_RULED_OUT = -1e9


def parts_of(trial: Trial) -> list[Trial]:
    """A blend's members, as trials; or else the trial itself."""
    if trial.algorithm != BLEND.name:
        return [trial]
    return [
        Trial(number=0, algorithm=member["algorithm"], params=member.get("params", {}))
        for member in trial.params.get("members", [])
    ]


def best_blend(
    trials: list[Trial],
    models: list[Model],
    fold: Fold,
    objective: Objective,
    pool: TimedPool,
    fewest: int,
) -> tuple[dict[str, Any], Model]:
    """The parameters and the model of the best mix of these trials, of which the first is the best."""
    weights = _weigh(models, fold, objective, pool, fewest)
    chosen = [n for n in np.argsort(-weights, kind="stable") if weights[n]]
    shares = [round(float(weights[n]), 3) for n in chosen]
    members = [
        {"algorithm": trials[n].algorithm, "params": trials[n].params, "weight": share}
        for n, share in zip(chosen, shares, strict=True)
    ]
    return {"members": members}, _blended([models[n] for n in chosen], shares)


def _blended(models: list[Model], weights: list[float]) -> Model:
    """Each of them was trained on the same data."""
    scorer = blend_of([model.scorer for model in models], weights, len(models[0].items))
    return replace(models[0], algorithm=BLEND.name, params={}, scorer=scorer)


def _weigh(
    models: list[Model], fold: Fold, objective: Objective, pool: TimedPool, fewest: int
) -> Array:
    """Those that do not help get no weight."""
    mixer = Mixer(models, fold, objective.metrics, pool)
    latencies = np.array([list_milliseconds(_blended([model], [1]), fold) for model in models])
    by_size = _QUICK_MS_AN_ITEM * len(models[0].items)
    quick = max(_QUICK_MS, by_size, _TIMES_THE_BEST_MEMBER * latencies[0])

    def standing(weights: Array) -> float:
        pool.check()
        latency = float(latencies[weights > 0].sum())
        if latency > quick and LATENCY not in objective.constraints:
            return _RULED_OUT
        metrics = mixer.answers(weights).values(objective.metrics)
        trial = Trial(
            number=0, algorithm=BLEND.name, params={}, metrics=metrics, latency_ms=latency
        )
        return objective.standing(trial)

    return best_weights(len(models), standing, mixer.evidence, fewest)
