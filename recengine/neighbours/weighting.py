"""The parameters of both kNN models, and the weights that they give to likes.

The rows being compared are the documents of TF-IDF and BM25, and the columns are their terms.
"""

from dataclasses import dataclass
from typing import Annotated, Literal, Self, TypeAlias

import numpy as np
from pydantic import Field

from recengine.algorithms.base import Params, Searched
from recengine.arrays import Array
from recengine.data.pairs import Pairs
from recengine.search.ranges import Choice, Interval
from recengine.stored import Stored

Scheme: TypeAlias = Literal["none", "tf-idf", "bm25"]
Neighbours: TypeAlias = Annotated[
    int, Field(ge=1, le=100_000), Searched(Interval(low=10, high=1000, log=True, integer=True))
]

_BM25_SATURATION = 1.2
_BM25_LENGTH_SHARE = 0.75


class KnnParams(Params):
    neighbours: Neighbours = 100
    """How many of the most similar items or users count."""
    similarity: Annotated[
        Literal["cosine", "pearson"], Searched(Choice(values=("cosine", "pearson")))
    ] = "cosine"
    """Pearson's correlation counts what is not liked as zero, so it works without ratings."""
    shrinkage: Annotated[
        float, Field(ge=0, le=1e9), Searched(Interval(low=0.1, high=1000, log=True))
    ] = 20
    """Added to the similarity's denominator, so that a match on few likes counts less."""
    weighting: Annotated[Scheme, Searched(Choice(values=("none", "tf-idf", "bm25")))] = "tf-idf"
    """Both schemes make a shared like count less if its item is popular or its user likes much."""


@dataclass(frozen=True, eq=False)
class Weighting(Stored):
    scheme: Scheme
    rarities: Array
    usual_length: float

    @classmethod
    def fit(cls, rows: Pairs, scheme: Scheme) -> Self:
        holders = np.bincount(rows.columns, minlength=rows.width)
        active = np.count_nonzero(rows.lengths)
        rarities = np.log1p(active / np.maximum(holders, 1))
        # A like weighs about 1 under every scheme, so that shrinkage keeps its meaning.
        rarities /= np.sqrt(np.average(rarities**2, weights=holders))
        return cls(scheme, rarities.astype(np.float32), float(len(rows.columns) / active))

    def of_rows(self, rows: Pairs) -> Pairs:
        if self.scheme == "none":
            return rows
        if self.scheme == "tf-idf":
            amounts = np.sqrt(rows.strengths)
        else:
            lengths = 1 + _BM25_LENGTH_SHARE * (rows.lengths / self.usual_length - 1)
            damping = rows.spread(_BM25_SATURATION * lengths)
            amounts = rows.strengths * (_BM25_SATURATION + 1) / (rows.strengths + damping)
        return rows.with_strengths(amounts * self.rarities.take(rows.columns))
