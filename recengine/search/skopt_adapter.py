"""The only module that imports scikit-optimize, which is unmaintained.

It uses skopt's Gaussian process and acquisition function. Its `Optimizer` repeats points, ignores
running ones and breaks after a NaN; its spaces refuse a value outside their bounds.
"""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from skopt.acquisition import gaussian_ei
from skopt.learning import GaussianProcessRegressor
from skopt.learning.gaussian_process.kernels import ConstantKernel, Matern

from recengine.arrays import Array


def _fitted(positions: Array, values: Array) -> Any:
    """The kernel's bounds suit positions in the unit cube, and values of about unit spread."""
    smoothness = Matern(np.full(positions.shape[1], 0.5), (0.1, 10), nu=2.5)
    process = GaussianProcessRegressor(ConstantKernel(1, (0.1, 100)) * smoothness, noise="gaussian")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return process.fit(positions, values)


def expected_improvement(positions: Array, scores: Array, candidates: Array) -> Array:
    losses = (scores.mean() - scores) / (scores.std() or 1)
    return np.asarray(gaussian_ei(candidates, _fitted(positions, losses), y_opt=losses.min()))


def predict(positions: Array, values: Array, candidates: Array) -> Array:
    return np.asarray(
        _fitted(positions, values - values.mean()).predict(candidates) + values.mean()
    )
