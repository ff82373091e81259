"""Wide & Deep (Cheng et al. 2016; Drdak 2018, section 1.2.2.3): crossed features beside embeddings.

With h a user's likes at unit length, p their features and q an item's,

    u = tanh(h H + p P + c)        v = the item's own vector + q Q        retrieval = u . v + bias
    logit = retrieval  +  (h W)[item] + p C q  +  MLP(u, v, u * v)

W and C are the wide part: liked item x offered item, for the pairs most often liked together, and
user feature x item feature. Each epoch hides some of every user's likes, and all parts learn together
to find them from the rest: the logit by the logistic loss, and retrieval by a sampled softmax.
Unlike in the paper, retrieval shares the embeddings, and a user is known by their likes and not an id.
"""

from typing import Annotated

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
from recengine.data.pairs import Pairs
from recengine.features.pipeline import feature_memory
from recengine.features.side import Side
from recengine.neighbours.index import Index, scales_of
from recengine.neighbours.tables import table_memory
from recengine.neural.negatives import NegativeSampler
from recengine.parallel.pool import Pool
from recengine.scoring.reranking import LATEST_LIKES, RerankingScorer
from recengine.search.ranges import Interval

RANKED_LIKES = 4
"""How many of a user's hidden likes get a logit in an epoch. Retrieval learns from all."""
_SHRINKAGE = 10
_BYTES_A_SCORE = 4 * 8


class WideDeepParams(NetworkParams):
    factors: Annotated[
        int, Field(ge=1, le=4096), Searched(Interval(low=32, high=192, log=True, integer=True))
    ] = 64
    """The size of each embedding."""
    depth: Annotated[int, Field(ge=1, le=8)] = 2
    """The deep part's hidden layers."""
    hidden_size: Annotated[int, Field(ge=1, le=8192)] = 64
    """Units in each of them."""
    dropout: Annotated[float, Field(ge=0, le=0.95)] = 0
    """The share of the hidden layers' units that is dropped in training."""
    crosses: Annotated[int, Field(ge=1, le=1000)] = 32
    """How many other items each liked item is crossed with."""
    side_features: Annotated[int, Field(ge=0, le=4096)] = 128
    """How many features of the users' properties are used at most, and of the items'."""
    masking: Annotated[float, Field(ge=0.01, le=0.95), Searched(Interval(low=0.3, high=0.7))] = 0.5
    """The mean share of a user's likes that is hidden, to be found from the rest."""
    negatives: Annotated[int, Field(ge=1, le=256)] = 4
    """Unseen items for each liked one that is ranked."""
    weight_decay: Annotated[
        float, Field(ge=0, le=10_000), Searched(Interval(low=0.02, high=1, log=True))
    ] = 0.1
    """The weight of half the squared weights, beside the loss summed over users."""
    candidates: Annotated[int, Field(ge=1, le=100_000)] = 500
    """How many unseen items are retrieved for the network to rank."""
    batch_size: Annotated[int, Field(ge=1, le=65_536)] = 128
    """Users, at most; small data is cut into smaller batches."""
    learning_rate: Annotated[float, rate_by_optimizer(adam=0.03, adagrad=0.1, sgd=0.1)]
    """By default 0.03 for `adam`, and 0.1 for the others. It falls to zero over the training."""
    iterations: Annotated[int, Field(ge=1, le=10_000)] = 20
    """Epochs."""


class WideDeepTrainer(Trainer):
    def __init__(self, data: Dataset, params: WideDeepParams, pool: Pool, seed: int) -> None:
        with needing_torch("wide-deep"):
            from recengine.neural.wide_deep import WideDeepNetwork  # noqa: PLC0415
        self._params, self.epochs = params, params.iterations
        liked = data.histories.liked.latest(LATEST_LIKES)
        self._is_liked = liked.transposed.lengths > 0
        self._partners = _most_liked_together(liked, params.crosses)
        self._user_side, user_features = Side.fit(data.user_properties, params.side_features)
        self._item_features = Side.fit(data.item_properties, params.side_features)[1]
        rng = np.random.default_rng(seed)
        sampler = NegativeSampler(data.histories.pairs, 0, rng)
        features = user_features, self._item_features
        self.network = WideDeepNetwork(
            liked, sampler, *features, self._partners, params, pool.cores, rng
        )

    def step(self) -> None:
        self.network.train_epoch()

    def export(self) -> RerankingScorer:
        network = self.network
        return RerankingScorer(
            history_vectors=network.history_vectors.numpy(force=True),
            user_side=self._user_side,
            user_layer=[part.numpy(force=True) for part in network.user_layer],
            vectors=network.item_vectors(np.arange(len(self._is_liked))).numpy(force=True),
            biases=np.where(self._is_liked, network.biases.numpy(force=True)[:, 0], -np.inf),
            item_features=self._item_features,
            item_crosses=self._partners.with_strengths(network.item_crosses()),
            feature_crosses=network.feature_crosses.numpy(force=True),
            layers=[[part.numpy(force=True) for part in layer] for layer in network.layers],
            candidates=self._params.candidates,
        )


def _most_liked_together(liked: Pairs, count: int) -> Pairs:
    fans = liked.transposed
    scales = scales_of(fans)
    return Index(liked, scales, _SHRINKAGE, count).nearest(fans, scales, first_self=0)


def wide_deep_memory(data: Dataset, params: WideDeepParams) -> int:
    item_count, users = len(data.items), min(params.batch_size, len(data.users))
    sides = [side for side in (data.item_properties, data.user_properties) if side.types]
    features = feature_memory(*sides) + 12 * sum(map(len, sides)) * params.side_features
    deep = params.hidden_size * (3 * params.factors + params.depth * params.hidden_size)
    weights = item_count * (2 * params.factors + 2 * params.crosses) + deep
    likes = users * data.event_count // len(data.users)
    ranked = users * RANKED_LIKES * (1 + params.negatives)
    scores = users * min(likes + ranked, item_count) + likes * params.crosses
    scores += ranked * (params.factors + params.depth * params.hidden_size)
    batch = _BYTES_A_SCORE * scores
    return table_memory(data, params.crosses) + features + torch_memory(weights) + batch


WIDE_DEEP = Algorithm(
    name="wide-deep",
    summary="Crossed features and a deep network, trained together, rank retrieved candidates.",
    params=WideDeepParams,
    trainer=WideDeepTrainer,
    memory=wide_deep_memory,
    uses=("item properties", "user properties"),
)
