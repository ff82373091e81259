"""GRU4Rec: a recurrent network that reads a session's clicks in order and scores the next one.

Hidasi et al. 2016; Hidasi and Karatzoglou 2018; Drdak 2018, section 1.2.2.4. With v an item's vector,

    state = GRU(v of the click, state before it)        score of an item = state . v + bias

Many sessions are trained side by side, and a lane's state is reset when it takes up the next one.
Unlike in the papers, a batch holds several `steps` of each lane and the gradient flows back through
them, which takes fewer and larger updates. With `steps=1` it is the papers' batch.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from recengine.algorithms.base import Algorithm, Searched, Trainer
from recengine.algorithms.networks import (
    NetworkParams,
    needing_torch,
    rate_by_optimizer,
    torch_memory,
)
from recengine.data.dataset import Dataset
from recengine.data.histories import NO_SESSION, Histories
from recengine.data.sessions import Sessions
from recengine.errors import InvalidInputError
from recengine.neural.negatives import NegativeSampler
from recengine.parallel.pool import Pool
from recengine.scoring.recurrent import RecurrentScorer
from recengine.search.ranges import Interval, Range

USUAL_GAP = 30
NO_GAP = 10**9
_MOST_ITERATIONS = 6
_EVENTS_TO_LEARN_FROM = 1_500_000
_BYTES_AN_EVENT = 100
_BYTES_A_SCORE = 4 * 10


class Gru4RecParams(NetworkParams):
    hidden_size: Annotated[
        int, Field(ge=1, le=4096), Searched(Interval(low=48, high=256, log=True, integer=True))
    ] = 100
    """Of each layer's state, and of an item's vector."""
    layers: Annotated[int, Field(ge=1, le=8)] = 1
    """Stacked GRU layers."""
    loss: Literal["cross-entropy", "bpr-max", "top1"] = "bpr-max"
    """How a click's score is compared with those of its negatives."""
    score_regularization: Annotated[float, Field(ge=0, le=100)] = 0.5
    """For `bpr-max`: the weight of the negatives' squared scores."""
    negatives: Annotated[int, Field(ge=0, le=65_536)] = 512
    """Items drawn for each batch, beside its own targets."""
    popularity_power: Annotated[float, Field(ge=0, le=1)] = 0.5
    """They are drawn in proportion to their number of users, raised to this power."""
    dropout: Annotated[float, Field(ge=0, le=0.95), Searched(Interval(low=0, high=0.6))] = 0.3
    """The share of each layer's outputs that is dropped in training."""
    input_dropout: Annotated[float, Field(ge=0, le=0.95), Searched(Interval(low=0, high=0.6))] = 0.3
    """The same for a clicked item's vector."""
    session_gap: Annotated[float, Field(gt=0, le=NO_GAP)] | None = None
    """A pause of more minutes than this ends a session that has no id, as in any live history. By
    default 30; but where most pauses are longer and no session has an id, a history is never cut."""
    steps: Annotated[int, Field(ge=1, le=256)] = 4
    """How many clicks of a lane one batch holds."""
    batch_size: Annotated[int, Field(ge=1, le=65_536)] = 512
    """Clicks, at most: there are `batch_size` / `steps` lanes, and at least one."""
    learning_rate: Annotated[float, rate_by_optimizer(adam=0.02, adagrad=0.1, sgd=0.5)]
    """By default 0.02 for `adam`, 0.1 for `adagrad` and 0.5 for `sgd`. It falls to zero over the
    training."""
    iterations: Annotated[int | None, Field(ge=1, le=10_000)] = None  # type: ignore[assignment]
    """By default 6, and fewer on large data: enough to pass over 1.5 million events."""

    def idle(self) -> dict[str, str]:
        idle = {} if self.loss == "bpr-max" else {"score_regularization": "the loss 'bpr-max'"}
        return idle | ({} if self.negatives else {"popularity_power": "negatives above 0"})

    def for_data(self, data: Dataset) -> Self:
        gap = self.session_gap or _suited_gap(data.histories)
        iterations = self.iterations or _suited_iterations(data)
        return self.model_copy(update={"session_gap": gap, "iterations": iterations})

    @classmethod
    def search_ranges(cls, fixed: Mapping[str, Any], data: Dataset | None) -> dict[str, Range]:
        usual = _MOST_ITERATIONS if data is None else _suited_iterations(data)
        around = Interval(low=-(-usual // 2), high=5 * usual // 2, log=True, integer=True)
        return super().search_ranges(fixed, data) | {"iterations": around}


def _suited_gap(histories: Histories) -> float:
    cut, uncut = (Sessions.of(histories, gap).transition_count for gap in (USUAL_GAP, NO_GAP))
    has_sessions = 2 * cut >= uncut or (histories.sessions != NO_SESSION).any()
    return USUAL_GAP if has_sessions else NO_GAP


def _suited_iterations(data: Dataset) -> int:
    return min(_MOST_ITERATIONS, -(-_EVENTS_TO_LEARN_FROM // max(data.event_count, 1)))


class Gru4RecTrainer(Trainer):
    def __init__(self, data: Dataset, params: Gru4RecParams, pool: Pool, seed: int) -> None:
        with needing_torch("gru4rec"):
            from recengine.neural.gru4rec import SessionNetwork  # noqa: PLC0415
        assert params.session_gap is not None
        assert params.iterations is not None
        self._gap, self.epochs = params.session_gap, params.iterations
        sessions = Sessions.of(data.histories, self._gap)
        if not sessions.transition_count:
            raise InvalidInputError(
                "gru4rec learns from the order of clicks, and no session has more than one. "
                "Check the session column, raise session_gap, or choose als."
            )
        rng = np.random.default_rng(seed)
        sampler = NegativeSampler(data.histories.liked, params.popularity_power, rng)
        self.network = SessionNetwork(sessions, sampler, params, pool.cores, rng)
        self._is_learnt = np.zeros(len(data.items), bool)
        self._is_learnt[np.concatenate(sessions.transitions()[:2])] = True

    def step(self) -> None:
        self.network.train_epoch()

    def export(self) -> RecurrentScorer:
        network = self.network
        return RecurrentScorer(
            vectors=network.vectors.numpy(force=True),
            biases=np.where(self._is_learnt, network.biases.numpy(force=True)[:, 0], -np.inf),
            layers=[[part.numpy(force=True) for part in layer] for layer in network.layers],
            session_gap=self._gap,
        )


def gru4rec_memory(data: Dataset, params: Gru4RecParams) -> int:
    size, clicks = params.hidden_size, max(params.batch_size, params.steps)
    weights = (len(data.items) + 6 * size * params.layers) * size
    scores = clicks * (min(clicks + params.negatives, len(data.items)) + 2 * size * params.layers)
    return torch_memory(weights) + _BYTES_A_SCORE * scores + _BYTES_AN_EVENT * data.event_count


GRU4REC = Algorithm(
    name="gru4rec",
    summary="A recurrent network that predicts the next click from the current session alone.",
    params=Gru4RecParams,
    trainer=Gru4RecTrainer,
    memory=gru4rec_memory,
    needs=("order",),
)
