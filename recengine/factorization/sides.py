"""What the solvers work on: the weights of the users' and the items' features, and the ratings."""

import numpy as np
import scipy.sparse as sp

from recengine.arrays import Array, aligned_zeros
from recengine.data.histories import Histories
from recengine.data.ratings import latest_ratings
from recengine.errors import TrainingError
from recengine.kernels.ratings import subtract_predictions
from recengine.kernels.simd import LANES
from recengine.scoring.machines import embed
from recengine.scoring.ratings import summarise

BIAS_PENALTY = 3.0
_INITIAL_LENGTH = 0.3


def padded(factors: int) -> int:
    return -(-factors // LANES) * LANES


class Side:
    """The users or the items: a row of `features` for each, with the `ids` first.

    A feature that no example has keeps its weights at zero.
    """

    def __init__(
        self,
        ids: sp.csr_matrix,
        properties: sp.csr_matrix | None,
        counts: Array,
        factors: int,
        rng: np.random.Generator,
    ) -> None:
        """`counts` says how many examples each row has."""
        parts = [ids] if properties is None else [ids, properties]
        self.features = sp.hstack(parts, "csr", np.float32)
        self.id_count, self.factors = ids.shape[1], factors
        self.counts = counts.astype(np.float32)
        self.examples: Array = self.features.astype(bool).T @ self.counts
        width = len(self.examples)
        self.vectors = aligned_zeros(width, padded(factors))
        self.vectors[:, :factors] = rng.standard_normal((width, factors), np.float32)
        self.vectors *= (self.examples > 0)[:, None] * np.float32(_INITIAL_LENGTH / factors**0.5)
        self.biases = np.zeros(width, np.float32)
        self.penalties = np.zeros(width, np.float32)

    def embedded(self) -> tuple[Array, Array]:
        if not (np.isfinite(self.vectors).all() and np.isfinite(self.biases).all()):
            raise TrainingError("Training diverged. Lower learning_rate.")
        return embed(self.features, self.vectors, self.biases)


def one_id_each(count: int) -> sp.csr_matrix:
    return sp.identity(count, np.float32, "csr")


class Ratings:
    """Ratings less their mean, over their spread, so that one penalty suits every scale.

    They are shuffled: gradient descent needs that, and sums by row then wait less on each other.
    """

    def __init__(self, histories: Histories, rng: np.random.Generator) -> None:
        rated = latest_ratings(histories)
        self.summary = summarise(rated)
        order = rng.permutation(len(rated.items))
        self.users, self.items = rated.rows[order], rated.items[order]
        self.times = rated.times[order]
        self.values = (rated.values[order] - self.summary["mean"]) / self.summary["spread"]
        self.user_counts: Array = np.diff(rated.offsets)
        self.offset = 0.0

    @property
    def targets(self) -> Array:
        """What is left for the sides to explain."""
        targets: Array = self.values - np.float32(self.offset)
        return targets

    def errors(self, users: Side, items: Side) -> Array:
        errors = self.targets
        subtract_predictions(self.users, self.items, *users.embedded(), *items.embedded(), errors)
        return errors

    def centre(self, *sides: Side) -> None:
        """Move what all of a side's biases share into the `offset`, which has no penalty."""
        for side in sides:
            biases, is_rated = side.biases[: side.id_count], side.counts > 0
            shared = biases[is_rated].mean()
            biases[is_rated] -= shared
            self.offset += float(shared)
