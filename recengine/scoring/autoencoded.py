"""The two ways in which autoencoders of ratings are served from a history."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import sposv

from recengine.arrays import Array, unit_rows
from recengine.data.histories import Histories
from recengine.data.pairs import Pairs
from recengine.features.side import Side
from recengine.scoring.layers import Layers
from recengine.scoring.ratings import RatingScorer
from recengine.scoring.vectors import cosines


def with_ones(matrix: Array) -> Array:
    return np.hstack([matrix, np.ones((len(matrix), 1), matrix.dtype)])


def stacked(side: Array, stack: list[Array]) -> Array:
    """Passed through layers of marginalised autoencoders, and followed by a constant column."""
    for weights in stack:
        side = np.tanh(with_ones(side) @ weights)
    return with_ones(side)


def ridge_rows(targets: Pairs, vectors: Array, priors: Array, count_power: float) -> Array:
    """For each row, of n cells, the w that minimises

    |its strengths - vectors[its columns] @ w|^2 + n^count_power |w - its prior|^2
    """
    solved = priors.copy()
    for row, (start, stop) in enumerate(pairwise(targets.offsets.tolist())):
        if start == stop:
            continue
        rated, penalty = vectors[targets.columns[start:stop]], (stop - start) ** count_power
        misses = targets.strengths[start:stop] - rated @ priors[row]
        if len(rated) < rated.shape[1]:
            solved[row] += _solve_ridged(rated @ rated.T, penalty, misses) @ rated
        else:
            solved[row] += _solve_ridged(rated.T @ rated, penalty, misses @ rated)
    return solved


def _solve_ridged(gram: Array, penalty: float, right: Array) -> Array:
    gram.flat[:: len(gram) + 1] += penalty
    solution: Array = sposv(gram.T, right, lower=True, overwrite_a=True)[1]
    return solution


@dataclass(frozen=True, eq=False, kw_only=True)
class _SideScorer(RatingScorer):
    """Works on ratings less their mean, over their spread."""

    uses_user_properties = True

    side: Side
    """Of users."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RowScorer(_SideScorer):
    """The user's ratings go through the network."""

    family = "rating-autoencoder"

    layers: Layers
    input_shift: float

    def estimate(self, rated: Histories) -> Array:
        cells = self._standard(rated.values) + self.input_shift, rated.items, rated.offsets
        inputs = sp.csr_matrix(cells, (len(rated), len(self.raters)))
        side, layers = self.side.transform(rated.properties, len(rated)), self.layers
        return self._on_scale(layers.outputs(layers.codes(layers.sums(inputs, side), side)))

    @cached_property
    def _directions(self) -> Array:
        return self.layers.directions()

    def score_similar(self, items: Array) -> Array:
        return cosines(self._directions, self.is_known, items)


@dataclass(frozen=True, eq=False, kw_only=True)
class CodeScorer(_SideScorer):
    """A rating is `baselines + codes @ w`, where the user's w is solved from their ratings.

    The codes are scaled so that w's penalty is its squared distance from a prior, which is
    linear in the user's `stacked` side information.
    """

    family = "rating-codes"

    codes: Array
    baselines: Array
    priors: Array
    stack: list[Array]
    """Layers that the side information passes first."""
    count_power: float

    def estimate(self, rated: Histories) -> Array:
        targets = self._standard(rated.values) - self.baselines[rated.items]
        cells = Pairs(rated.offsets, rated.items, targets, rated.item_count)
        prior = stacked(self.side.transform(rated.properties, len(rated)), self.stack) @ self.priors
        users = ridge_rows(cells, self.codes, prior, self.count_power)
        return self._on_scale(self.baselines + users @ self.codes.T)

    @cached_property
    def _directions(self) -> Array:
        return unit_rows(self.codes - self.codes[self.is_known].mean(axis=0))

    def score_similar(self, items: Array) -> Array:
        return cosines(self._directions, self.is_known, items)
