"""How much each parameter mattered in a search, from its trials alone.

A ridge regression explains the scores by a curve in each parameter and a product of each pair. A
parameter's importance is its part of the explained variance, with half of that of each of its pairs.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from recengine.arrays import Array
from recengine.search.trials import Trial

FEWEST_TRIALS = 5
_MOST_TRIALS = 1000
_MOST_CHOICES = 20
# How large each term is expected to be: a slope, a bend and a twist; and the product of two slopes.
_CURVE_SCALES = np.array([1, 0.8, 0.3])
_PAIR_SCALE = 0.5
_NOISE = 0.3
# Very poor scores are raised to this quantile, or one that diverged would be all there is to explain.
_POOR = 0.1


def importance(trials: Iterable[Trial]) -> dict[str, dict[str, float]]:
    """For each algorithm with enough scored trials, its parameters' `shares`."""
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(trial.algorithm, []).append(trial)
    return {name: found for name, group in groups.items() if (found := shares(group))}


def shares(trials: Sequence[Trial]) -> dict[str, float]:
    """Of one algorithm's trials: shares that add up to 1, the largest first.

    There are none with too few scores, or if the scores or the parameters are all the same.
    """
    scored = [trial for trial in trials if trial.score is not None][:_MOST_TRIALS]
    if len(scored) < FEWEST_TRIALS:
        return {}
    scores = np.array([trial.score for trial in scored])
    scores = np.maximum(scores, np.quantile(scores, _POOR))
    terms = _terms(scored)
    if not terms or np.ptp(scores) == 0:
        return {}

    design = np.hstack(list(terms.values()))
    gram = design.T @ design + _NOISE * np.eye(design.shape[1])
    weights = np.linalg.solve(gram, design.T @ (scores - scores.mean()) / scores.std())
    ends = np.cumsum([columns.shape[1] for columns in terms.values()])
    variances: dict[str, float] = {}
    for (names, columns), own in zip(terms.items(), np.split(weights, ends[:-1]), strict=True):
        for name in names:
            variances[name] = variances.get(name, 0) + float((columns @ own).var()) / len(names)
    if not (total := sum(variances.values())):
        return {}
    order = sorted(variances, key=lambda name: -variances[name])
    return {name: round(variances[name] / total, 3) for name in order}


def _terms(trials: Sequence[Trial]) -> dict[tuple[str, ...], Array]:
    """The regression's columns, by the parameter or the pair that they belong to."""
    terms: dict[tuple[str, ...], Array] = {}
    for name in dict.fromkeys(name for trial in trials for name in trial.params):
        is_set = np.array([name in trial.params for trial in trials])
        values = [trial.params[name] for trial in trials if name in trial.params]
        if any(value != values[0] for value in values):
            columns = _columns(values)
            # Where the parameter was idle, its columns stay at their mean and explain nothing.
            terms[name,] = np.zeros((len(trials), columns.shape[1]))
            terms[name,][is_set] = columns - columns.mean(axis=0)
    for (one, first), (other, second) in itertools.combinations(list(terms.items()), 2):
        product = _PAIR_SCALE * first[:, :1] * second[:, :1]
        terms[one + other] = product - product.mean()
    return terms


def _columns(values: list[Any]) -> Array:
    """Numbers count by their rank, which is the same on a linear and a logarithmic scale."""
    if all(isinstance(value, int | float) for value in values):
        distinct, ranks = np.unique(values, return_inverse=True)
        degree = min(len(distinct) - 1, len(_CURVE_SCALES))
        curves = np.polynomial.legendre.legvander((2 * ranks + 1) / len(distinct) - 1, degree)[
            :, 1:
        ]
        return np.asarray(curves / curves.std(axis=0) * _CURVE_SCALES[:degree])
    _, kinds, counts = np.unique(list(map(repr, values)), return_inverse=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_CHOICES]
    return np.asarray(kinds[:, None] == commonest, float)
