"""The only module that imports scikit-optimize, which is unmaintained.

It uses skopt's spaces, Gaussian process and acquisition function, but not its `Optimizer`, which
repeats points, ignores running ones and breaks after a NaN. Only plain Python values leave here.
"""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from skopt import space as skopt_space
from skopt.acquisition import gaussian_ei
from skopt.learning import GaussianProcessRegressor
from skopt.learning.gaussian_process.kernels import ConstantKernel, Matern

from recengine.arrays import Array
from recengine.search.ranges import Choice, Range
from recengine.search.space import Point, Space


class Encoding:
    """Points as positions in the unit cube. A choice takes one axis for each of its values."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._skopt = skopt_space.Space([_dimension(range_) for range_ in space.ranges.values()])

    def encode(self, points: Sequence[Mapping[str, Any]]) -> Array:
        rows = [
            [
                range_.values.index(point[name]) if isinstance(range_, Choice) else point[name]
                for name, range_ in self._space.ranges.items()
            ]
            for point in map(self._space.point, points)
        ]
        return np.asarray(self._skopt.transform(rows), np.float64)

    def decode(self, positions: Array) -> list[Point]:
        return [self._point(row) for row in self._skopt.inverse_transform(positions.clip(0, 1))]

    def _point(self, row: Sequence[Any]) -> Point:
        return {
            # Four digits are as good as sixteen, and can be read.
            name: range_.values[int(value)]
            if isinstance(range_, Choice)
            else range_.nearest(value if range_.integer else float(f"{value:.4g}"))
            for (name, range_), value in zip(self._space.ranges.items(), row, strict=True)
        }


def _dimension(range_: Range) -> Any:
    if isinstance(range_, Choice):
        return skopt_space.Categorical(range(len(range_.values)), transform="onehot")
    prior = "log-uniform" if range_.log else "uniform"
    if range_.integer:
        return skopt_space.Integer(int(range_.low), int(range_.high), prior, transform="normalize")
    return skopt_space.Real(range_.low, range_.high, prior, transform="normalize")


def _fitted(positions: Array, values: Array) -> Any:
    smoothness = Matern(np.full(positions.shape[1], 0.5), (0.1, 10), nu=2.5)
    process = GaussianProcessRegressor(ConstantKernel(1, (0.1, 100)) * smoothness, noise="gaussian")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return process.fit(positions, values)


def expected_improvement(positions: Array, scores: Array, candidates: Array) -> Array:
    losses = (scores.mean() - scores) / (scores.std() or 1)
    process = _fitted(positions, losses)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Predicted variances smaller than 0")
        return np.asarray(gaussian_ei(candidates, process, y_opt=losses.min()))


def predict(positions: Array, values: Array, candidates: Array) -> Array:
    return np.asarray(
        _fitted(positions, values - values.mean()).predict(candidates) + values.mean()
    )
