"""The vectors behind a scorer, for use outside the product."""

from typing import NamedTuple

import numpy as np

from recengine.arrays import Array
from recengine.data.histories import Histories
from recengine.data.ratings import latest_ratings
from recengine.errors import InvalidInputError
from recengine.scoring.base import Scorer
from recengine.scoring.factors import FactorScorer
from recengine.scoring.rating_factors import RatingFactorScorer
from recengine.scoring.vectors import VectorScorer


class Embeddings(NamedTuple):
    """A score, or a predicted rating, grows with the product of two vectors plus both biases."""

    vectors: Array
    biases: Array
    known: Array
    """Which rows mean something."""


def of_items(scorer: Scorer) -> Embeddings:
    if isinstance(scorer, FactorScorer):
        return Embeddings(scorer.item_factors, scorer.item_biases, scorer.known)
    if isinstance(scorer, RatingFactorScorer):
        return Embeddings(scorer.vectors, scorer.biases, scorer.is_known)
    if isinstance(scorer, VectorScorer):
        return Embeddings(scorer.vectors, scorer.biases, scorer.known)
    raise InvalidInputError(
        "This model has no item vectors. Train one that does, such as als, biased-mf or gru4rec."
    )


def of_users(scorer: Scorer, histories: Histories) -> Embeddings:
    """Solved from these histories, as for a recommendation."""
    if isinstance(scorer, FactorScorer):
        liked = scorer.usable_likes(histories)
        plain, size = scorer.fold_in(liked) @ scorer.basis.T, scorer.factors
        biases = plain[:, size] if scorer.item_biases.any() else np.zeros(len(plain), np.float32)
        return Embeddings(plain[:, :size], biases, liked.lengths > 0)
    if isinstance(scorer, RatingFactorScorer):
        rated = latest_ratings(histories.where(scorer.is_known[histories.items]))
        users = scorer.fold_in(rated)
        return Embeddings(users[:, :-1], users[:, -1], np.diff(rated.offsets) > 0)
    raise InvalidInputError(
        "This model has no user vectors. Train one that does, such as als or biased-mf."
    )
