"""Scoring in two stages: a dot product retrieves candidates, and a wide and deep network ranks them."""

from dataclasses import dataclass

import numpy as np

from recengine.arrays import Array
from recengine.data.histories import Histories
from recengine.data.pairs import Pairs
from recengine.features.side import Side
from recengine.neighbours.index import product
from recengine.scoring.vectors import VectorScorer

LATEST_LIKES = 2000


def of_unit_length(liked: Pairs) -> Pairs:
    norms = np.sqrt(liked.sums(liked.strengths**2))
    return liked.with_strengths(liked.strengths / liked.spread(norms))


@dataclass(frozen=True, eq=False)
class RerankingScorer(VectorScorer):
    """A candidate's score is its logit. The other items follow in the order of retrieval, so that a
    narrow filter still gets a personal list."""

    family = "reranking"
    uses_user_properties = True

    history_vectors: Array
    """What each liked item adds to a user's vector."""
    user_side: Side
    user_layer: list[Array]
    """The weights of the user's features, and the intercepts."""
    item_features: Array
    item_crosses: Pairs
    """The weight of "likes this row's item, and is offered this column's"."""
    feature_crosses: Array
    """The same for the user's features and the offered item's."""
    layers: list[list[Array]]
    """The deep part's weights and intercepts. The last layer is linear."""
    candidates: int

    def score_items(self, histories: Histories) -> Array:
        liked = histories.liked
        liked = of_unit_length(liked.where(self.known[liked.columns]).latest(LATEST_LIKES))
        features = self.user_side.transform(histories.properties, len(histories))
        weights, intercepts = self.user_layer
        users = np.tanh(liked.to_matrix() @ self.history_vectors + features @ weights + intercepts)
        scores: Array = users @ self.vectors.T + self.biases

        is_informed = (liked.lengths > 0) | features.any(axis=1)
        scores[~is_informed] = -np.inf
        seen = histories.pairs
        for row in np.flatnonzero(is_informed).tolist():
            retrieved = scores[row]
            items = self._retrieve(retrieved, seen.slice(row, row + 1).columns)
            wide = product(liked.slice(row, row + 1), self.item_crosses)[0, items]
            wide += self.item_features[items] @ (features[row] @ self.feature_crosses)
            logits = retrieved[items] + wide + self._deep(users[row], self.vectors[items])
            retrieved += logits.min() - retrieved[items].min() - 1
            retrieved[items] = logits
        return scores

    def _retrieve(self, scores: Array, seen: Array) -> Array:
        """The best unseen items, and the seen ones that score as well, which a request may allow."""
        unseen = scores.copy()
        unseen[seen] = -np.inf
        place = max(len(unseen) - self.candidates, 0)
        unseen.partition(place)
        return np.flatnonzero((scores >= unseen[place]) & self.known)

    def _deep(self, user: Array, vectors: Array) -> Array:
        values = np.hstack([np.broadcast_to(user, vectors.shape), vectors, user * vectors])
        for depth, (weights, intercepts) in enumerate(self.layers):
            values = (np.maximum(values, 0) if depth else values) @ weights + intercepts
        return values[:, 0]
