"""Scores straight from who likes what, with nothing to train."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from recengine.arrays import Array
from recengine.data.histories import Histories
from recengine.data.pairs import Pairs
from recengine.scoring.base import Scorer


@dataclass(frozen=True, eq=False)
class CooccurrenceScorer(Scorer):
    """Two items are alike if the same users like them, and two users if they like the same items.

    Each like is divided by the square roots of its user's and its item's number of likes. The work
    of a query grows with the data, so this serves only where no trained model can.
    """

    family = "co-occurrence"

    by_user: sp.csr_matrix
    by_item: sp.csr_matrix

    @classmethod
    def of(cls, liked: Pairs) -> Self:
        item_likes = np.bincount(liked.columns, minlength=liked.width)
        weights = liked.spread(liked.lengths)
        weights *= item_likes.astype(np.float32)[liked.columns]
        np.reciprocal(np.sqrt(weights, weights), weights)
        by_user = liked.with_strengths(weights).to_matrix()
        return cls(by_user, by_user.T.tocsr())

    @property
    def nbytes(self) -> int:
        sides = self.by_user, self.by_item
        return sum(side.data.nbytes + side.indices.nbytes + side.indptr.nbytes for side in sides)

    def score_items(self, histories: Histories) -> Array:
        return _scores(histories.liked.to_matrix() @ self.by_item @ self.by_user)

    def score_similar(self, items: Array) -> Array:
        return _scores(self.by_item[items] @ self.by_user)

    def score_users(self, item_weights: sp.csr_matrix) -> Array:
        """For each row of weights, how much each user likes those items."""
        return _scores(item_weights @ self.by_item)


def _scores(found: sp.csr_matrix) -> Array:
    scores: Array = found.toarray().astype(np.float32, copy=False)
    scores[scores <= 0] = -np.inf
    return scores
