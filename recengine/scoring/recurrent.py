"""Scoring the next click by running a GRU over the current session."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from recengine.arrays import Array
from recengine.data.histories import Histories
from recengine.data.sessions import Sessions
from recengine.scoring.vectors import VectorScorer

LATEST_CLICKS = 100


@dataclass(frozen=True, eq=False)
class RecurrentScorer(VectorScorer):
    """Scores are the network's before any softmax or other rising function, which keep their order.

    An item's vector is both the network's input and its output's weights.
    """

    family = "recurrent"

    layers: list[list[Array]]
    """Each has the input's weights, the state's, and then their intercepts. Their rows are those
    of the reset gate, the update gate and the new state, as in torch's GRU."""
    session_gap: float

    def score_items(self, histories: Histories) -> Array:
        sessions = Sessions.latest(histories, self.session_gap, self.known)
        lengths = np.minimum(np.diff(sessions.offsets), LATEST_CLICKS)
        states = np.zeros((len(self.layers), len(sessions), self.vectors.shape[1]), np.float32)
        # Longest first and aligned at their ends, the sessions under way are always the first few.
        order = np.argsort(-lengths)
        ends = sessions.offsets[order + 1]
        clicks_left = np.arange(lengths.max(initial=0), 0, -1)
        counts = np.searchsorted(-lengths[order], -clicks_left, side="right")
        for left, count in zip(clicks_left, counts, strict=True):
            values = self.vectors[sessions.items[ends[:count] - left]]
            for state, layer in zip(states, self.layers, strict=True):
                values = state[:count] = _gru_step(values, state[:count], *layer)
        scores: Array = states[-1, np.argsort(order)] @ self.vectors.T + self.biases
        scores[lengths == 0] = -np.inf
        return scores


def _gru_step(
    inputs: Array,
    state: Array,
    input_weights: Array,
    state_weights: Array,
    input_intercepts: Array,
    state_intercepts: Array,
) -> Array:
    size = state.shape[1]
    by_input = inputs @ input_weights.T + input_intercepts
    by_state = state @ state_weights.T + state_intercepts
    gates = expit(by_input[:, :-size] + by_state[:, :-size])
    new = np.tanh(by_input[:, -size:] + gates[:, :size] * by_state[:, -size:])
    mixed: Array = new + gates[:, size:] * (state - new)
    return mixed
