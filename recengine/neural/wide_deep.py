"""Wide & Deep's network, and how a user's likes become examples for it."""

import itertools
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recengine.algorithms.wide_deep import RANKED_LIKES, WideDeepParams
from recengine.arrays import Array
from recengine.data.pairs import Pairs
from recengine.neural.loop import Loop, shuffled_batches, threads
from recengine.neural.negatives import NO_ITEM, NegativeSampler
from recengine.neural.tensors import dropped, parameter, random_parameter, rows_of, tensor
from recengine.parallel.pool import Cores
from recengine.scoring.reranking import of_unit_length

_VECTOR_DEVIATION = 0.02
_SHARE_WITHOUT_FEATURES = 0.25


class Query(NamedTuple):
    """Some users, and the distinct items that any of them is asked about."""

    shown: Pairs
    features: Array
    items: Array


class WideDeepNetwork:
    """`partners` has a row for each item, listing the items that it is crossed with."""

    def __init__(
        self,
        liked: Pairs,
        sampler: NegativeSampler,
        user_features: Array,
        item_features: Array,
        partners: Pairs,
        params: WideDeepParams,
        cores: Cores,
        rng: np.random.Generator,
    ) -> None:
        self._liked, self._sampler, self._params, self._rng = liked, sampler, params, rng
        self._user_features, self._item_features = user_features, item_features
        self._users = np.flatnonzero(liked.lengths)
        self._shares = np.bincount(liked.columns, minlength=liked.width) / len(liked.columns)
        item_count, size = liked.width, params.factors
        user_width, item_width = user_features.shape[1], item_features.shape[1]

        # Rows of one length are quickest to gather. The padding points past the last item.
        self._is_partner = np.arange(max(partners.lengths.max(), 1)) < partners.lengths[:, None]
        self._partners = np.full(self._is_partner.shape, item_count)
        self._partners[self._is_partner] = partners.columns

        sizes = [3 * size, *[params.hidden_size] * params.depth, 1]
        with threads(cores):
            self.history_vectors = random_parameter(rng, _VECTOR_DEVIATION, item_count, size)
            self.user_layer = [parameter(np.zeros(shape)) for shape in ((user_width, size), size)]
            self._own_vectors = random_parameter(rng, _VECTOR_DEVIATION, item_count, size)
            self._item_layer = parameter(np.zeros((item_width, size)))
            self.biases = parameter(np.zeros((item_count, 1)))
            self._item_crosses = parameter(np.zeros(self._partners.shape))
            self.feature_crosses = parameter(np.zeros((user_width, item_width)))
            self.layers = [
                [random_parameter(rng, inputs**-0.5, inputs, outputs), parameter(np.zeros(outputs))]
                for inputs, outputs in itertools.pairwise(sizes)
            ]
            weights = [
                *(self.history_vectors, *self.user_layer, self._own_vectors, self._item_layer),
                *(self.biases, self._item_crosses, self.feature_crosses),
                *itertools.chain(*self.layers),
            ]
            self._loop = Loop(weights, params, cores, params.weight_decay / len(self._users))

    def train_epoch(self) -> None:
        batches = shuffled_batches(len(self._users), self._params.batch_size, self._rng)
        self._loop.run_epoch(batches, lambda rows: self._loss(self._users[rows]))

    def item_vectors(self, items: Array) -> Tensor:
        features = tensor(self._item_features[items])
        return torch.addmm(rows_of(self._own_vectors, items), features, self._item_layer)

    def item_crosses(self) -> Array:
        """A weight for each of the partners."""
        weights: Array = self._item_crosses.numpy(force=True)[self._is_partner]
        return weights

    def forward(self, query: Query, ranked: Array, dropout: float = 0) -> tuple[Tensor, Tensor]:
        """Each user's retrieval score of every item, and logit of those at the places `ranked`."""
        shown, features, items = query
        present, places = np.unique(shown.columns, return_inverse=True)
        pooled = functional.embedding_bag(
            tensor(places),
            rows_of(self.history_vectors, present),
            tensor(shown.offsets[:-1]),
            mode="sum",
            per_sample_weights=tensor(shown.strengths),
        )
        weights, intercepts = self.user_layer
        users = torch.addmm(pooled + intercepts, tensor(features), weights).tanh()
        vectors = self.item_vectors(items)
        retrieved = functional.linear(users, vectors, rows_of(self.biases, items)[:, 0])

        offered = functional.embedding(tensor(ranked), vectors)
        users = users[:, None].expand_as(offered)
        values = torch.cat([users, offered, users * offered], dim=2)
        for depth, (weights, intercepts) in enumerate(self.layers):
            values = dropped(values.relu(), dropout, self._rng) if depth else values
            values = values @ weights + intercepts
        logits = retrieved.gather(1, tensor(ranked)) + self._wide(query, ranked) + values[..., 0]
        return retrieved, logits

    def _wide(self, query: Query, ranked: Array) -> Tensor:
        shown, features, items = query
        rows, places = np.arange(len(shown))[:, None], _places(items, shown.width)
        # Few of a user's crosses lead to an item being ranked, and only those enter the graph.
        slots = np.full((len(shown), len(items) + 1), -1, np.int32)
        slots[rows, ranked] = np.arange(ranked.size).reshape(ranked.shape)
        reached = slots[shown.rows[:, None], places[self._partners[shown.columns]]]
        cells, partners = np.nonzero(reached >= 0)
        crosses = shown.columns[cells].astype(np.int64) * reached.shape[1] + partners
        terms = self._item_crosses.view(-1).index_select(0, tensor(crosses))
        sums = terms.new_zeros(ranked.size).index_add(
            0, tensor(reached[cells, partners]), terms * tensor(shown.strengths[cells])
        )
        wishes = tensor(features) @ self.feature_crosses
        by_features = tensor(self._item_features[items[ranked]]) @ wishes[..., None]
        return sums[tensor(slots[rows, ranked])] + by_features[..., 0]

    def _loss(self, users: Array) -> Tensor:
        params, rng = self._params, self._rng
        shown, hidden = self._split(self._liked.take(users))
        draws = rng.integers(hidden.lengths[:, None], size=(len(users), RANKED_LIKES))
        positives = hidden.columns[hidden.offsets[:-1, None] + draws]
        negatives = self._sampler.draw_unseen(users.repeat(RANKED_LIKES * params.negatives))
        offered = np.hstack([positives, negatives.reshape(len(users), -1)])
        is_real = offered != NO_ITEM
        offered = np.where(is_real, offered, positives[:, :1])
        items = np.union1d(hidden.columns, offered)
        places = _places(items, shown.width)

        # A request may come from someone whose properties are unknown.
        has_features = rng.random((len(users), 1)) >= _SHARE_WITHOUT_FEATURES
        query = Query(shown, self._user_features[users] * has_features, items)
        retrieved, logits = self.forward(query, places[offered], params.dropout)

        labels = torch.zeros_like(logits)
        labels[:, :RANKED_LIKES] = 1
        ranking = functional.binary_cross_entropy_with_logits(
            logits, labels, tensor(is_real.astype(np.float32)), reduction="sum"
        )

        shifts = np.empty((len(users), len(items) + 1), np.float32)
        shifts[:, :-1] = self._sampler.softmax_shifts(
            items, len(negatives), self._shares[items], len(hidden.columns)
        )
        shifts[shown.rows, places[shown.columns]] = -np.inf
        chances = (retrieved + tensor(shifts[:, :-1])).log_softmax(1)
        cells = hidden.rows.astype(np.int64) * len(items) + places[hidden.columns]
        shares = tensor(1 / hidden.spread(hidden.lengths))
        retrieval = -chances.view(-1).index_select(0, tensor(cells)) @ shares
        return (ranking / RANKED_LIKES + retrieval) / len(users)

    def _split(self, liked: Pairs) -> tuple[Pairs, Pairs]:
        """Shown and hidden likes. The share varies from row to row, as the length of a history does."""
        rng = self._rng
        shares = rng.random(len(liked)) ** (1 / self._params.masking - 1)
        is_hidden = rng.random(len(liked.columns), np.float32) < liked.spread(shares)
        is_hidden[liked.offsets[:-1] + rng.integers(liked.lengths)] = True
        return of_unit_length(liked.where(~is_hidden)), liked.where(is_hidden)


def _places(items: Array, item_count: int) -> Array:
    """Each item's place among `items`. The others, and the padding, get the place after the last."""
    places = np.full(item_count + 1, len(items))
    places[items] = np.arange(len(items))
    return places
