"""Demographic neighbours (Drdak 2018, section 1.1.1.1.5): what similar people like.

Users are compared by the cosine of their properties' features. An item scores the sum of similarity *
strength over the most similar users who like it. A user's own events play no part, so the list is
personal from the first visit.
"""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from recengine.algorithms.base import Algorithm, Finished, Searched
from recengine.data.dataset import Dataset
from recengine.data.pairs import Pairs
from recengine.features.pipeline import FeatureParams, Pipeline, feature_memory
from recengine.neighbours.index import Index, scales_of
from recengine.neighbours.weighting import Neighbours
from recengine.parallel.pool import Pool
from recengine.scoring.neighbours import DemographicScorer, shuffled_users
from recengine.search.ranges import Interval, Range


class DemographicParams(FeatureParams):
    neighbours: Neighbours = 500
    """How many of the most similar users count."""
    idf_power: Annotated[float, Field(ge=0, le=4), Searched(Interval(low=0, high=2))] = 0
    """At 0 a rare value, such as a postcode, counts no more than a common one."""

    @classmethod
    def search_ranges(cls, fixed: Mapping[str, Any], data: Dataset | None) -> dict[str, Range]:
        """Without the ranges that depend on the items' properties."""
        return super().search_ranges(fixed, None)


def _train(data: Dataset, params: DemographicParams, pool: Pool, seed: int) -> Finished:
    users = shuffled_users(data.histories, seed)
    pipeline, features = Pipeline.fit(data.user_properties, params, "user")
    rows = Pairs.from_matrix(features.take(users).to_matrix())
    index = Index(rows.transposed, scales_of(rows), 0, params.neighbours)
    return Finished(DemographicScorer(data.histories.liked.take(users), index, pipeline))


DEMOGRAPHIC = Algorithm(
    name="demographic",
    summary="What users with similar properties like. Personal before the first click.",
    params=DemographicParams,
    trainer=_train,
    memory=lambda data, params: (
        feature_memory(data.user_properties, copies=3) + 24 * data.event_count
    ),
    needs=("user properties",),
)
