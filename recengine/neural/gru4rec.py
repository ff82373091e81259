"""GRU4Rec's network, its session-parallel batches and its losses."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recengine.arrays import Array
from recengine.data.sessions import Sessions
from recengine.neural.loop import FEWEST_BATCHES, Loop, threads
from recengine.neural.negatives import NegativeSampler
from recengine.neural.tensors import dropped, parameter, random_parameter, rows_of, tensor
from recengine.parallel.pool import Cores

if TYPE_CHECKING:
    from recengine.algorithms.gru4rec import Gru4RecParams

_VECTOR_DEVIATION = 0.05
_TINY = 1e-24


class Batch(NamedTuple):
    """Each is steps x lanes. A lane goes on in the next batch."""

    items: Array
    targets: Array
    opens: Array
    """Where a lane starts another session."""


def parallel_batches(sessions: Sessions, batch_size: int, steps: int) -> list[Batch]:
    """The sessions, laid end to end and cut into lanes. Fewer than one click a lane is left out."""
    count = sessions.transition_count
    lanes = max(1, min(batch_size, count // FEWEST_BATCHES) // steps)
    length = count // lanes
    whole = Batch(*(part[: lanes * length].reshape(lanes, -1).T for part in sessions.transitions()))
    whole.opens[0] = True
    return [
        Batch(*(part[start : start + steps] for part in whole)) for start in range(0, length, steps)
    ]


def top1(scores: Tensor, places: Tensor) -> Tensor:
    """Thesis eq. 1.18. Each row's target is at its place, and the other columns are negatives."""
    scores = scores.tanh()
    misses = (scores - scores.gather(1, places)).sigmoid() + scores.square().sigmoid()
    return misses.scatter(1, places, 0).sum(1).mean() / max(scores.shape[1] - 1, 1)


def bpr_max(scores: Tensor, places: Tensor, regularization: float) -> Tensor:
    """Each negative counts by its softmax among the negatives, so the hardest matter most.

    The gradient is worked out here and in place, since autograd's takes as long as the network.
    """
    with torch.no_grad():
        bent = functional.elu(scores)
        own = bent.gather(1, places)
        shares = bent.scatter_(1, places, torch.finfo().min).softmax(1)
        beaten = torch.sub(own, bent.scatter_(1, places, own)).sigmoid_()
        slopes = shares * beaten
        wins = slopes.sum(1, keepdim=True) + _TINY
        slopes.mul_(beaten).div_(-wins)
        own_slopes = -slopes.sum(1, keepdim=True) - 1
        weighted = torch.mul(shares, bent, out=beaten)
        slopes.add_(weighted, alpha=2 * regularization)
        squares = weighted.mul_(bent).sum(1, keepdim=True)
        slopes.add_(weighted, alpha=regularization).addcmul_(shares, 1 - regularization * squares)
        slopes.scatter_(1, places, own_slopes).mul_(bent.add_(1).clamp_(max=1))
        loss = (regularization * squares - wins.log()).mean()
    tangent = scores.flatten().dot(slopes.flatten()) / len(scores)
    return loss + (tangent - tangent.detach())


class SessionNetwork:
    def __init__(
        self,
        sessions: Sessions,
        sampler: NegativeSampler,
        params: "Gru4RecParams",
        cores: Cores,
        rng: np.random.Generator,
    ) -> None:
        self._sessions, self._sampler, self._params, self._rng = sessions, sampler, params, rng
        item_count, size = len(sampler.chances), params.hidden_size
        targets = sessions.transitions()[1]
        self._target_shares = np.bincount(targets, minlength=item_count) / len(targets)
        with threads(cores):
            self.vectors = random_parameter(rng, _VECTOR_DEVIATION, item_count, size)
            self.biases = parameter(np.zeros((item_count, 1)))
            self.layers = [
                [random_parameter(rng, size**-0.5, 3 * size, size) for _ in range(2)]
                + [parameter(np.zeros(3 * size)) for _ in range(2)]
                for _ in range(params.layers)
            ]
            weights = [
                self.vectors,
                self.biases,
                *(part for layer in self.layers for part in layer),
            ]
            self._loop = Loop(weights, params, cores)
        self._states: dict[int, Tensor] = {}

    def train_epoch(self) -> None:
        sessions = self._sessions.shuffled(self._rng)
        batches = parallel_batches(sessions, self._params.batch_size, self._params.steps)
        self._loop.run_epoch(batches, self.loss)

    def advance(self, batch: Batch, input_dropout: float = 0, dropout: float = 0) -> Tensor:
        """The last layer's state after each click. The gradient stops at the batch's first step."""
        values = dropped(rows_of(self.vectors, batch.items), input_dropout, self._rng)
        goes_on = tensor((~batch.opens[..., None]).astype(np.float32))
        for depth, layer in enumerate(self.layers):
            state = torch.zeros_like(values[0]) if batch.opens[0].all() else self._states[depth]
            outputs = []
            for inputs, kept in zip(values, goes_on, strict=True):
                state = torch.gru_cell(inputs, state * kept, *layer)
                outputs.append(state)
            self._states[depth] = state.detach()
            values = dropped(torch.stack(outputs), dropout, self._rng)
        return values

    def scores(self, states: Tensor, items: Array, shifts: Tensor | float = 0) -> Tensor:
        biases = rows_of(self.biases, items)[:, 0] + shifts
        return functional.linear(states, rows_of(self.vectors, items), biases)

    def loss(self, batch: Batch) -> Tensor:
        """A click's negatives are the batch's other targets and one sample that all share."""
        params, targets = self._params, batch.targets.ravel()
        states = self.advance(batch, params.input_dropout, params.dropout).flatten(0, 1)
        drawn = self._sampler.draw(params.negatives)
        items, places = np.unique(np.r_[targets, drawn], return_inverse=True)
        own = tensor(places[: len(targets), None])
        if params.loss == "top1":
            return top1(self.scores(states, items), own)
        if params.loss == "bpr-max":
            return bpr_max(self.scores(states, items), own, params.score_regularization)
        shifts = self._sampler.softmax_shifts(
            items, len(drawn), self._target_shares[items], len(targets)
        )
        return functional.cross_entropy(self.scores(states, items, tensor(shifts)), own[:, 0])
