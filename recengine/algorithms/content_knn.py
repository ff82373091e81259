"""Content-based neighbours (Drdak 2018, section 1.1.1): more of what a user already likes.

A user's profile is the sum of the features of the items that they like, and an item scores its cosine
with that profile. Every liked item is thus a neighbour, and no table of item pairs is built.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from recengine.algorithms.base import Algorithm, Finished
from recengine.data.dataset import Dataset
from recengine.features.pipeline import FeatureParams, Pipeline, feature_memory
from recengine.parallel.pool import Pool
from recengine.scoring.profiles import ProfileScorer
from recengine.search.ranges import Interval, Range


class ContentKnnParams(FeatureParams):
    @classmethod
    def search_ranges(cls, fixed: Mapping[str, Any], data: Dataset | None) -> dict[str, Range]:
        """The features are all that there is to tune."""
        ranges = super().search_ranges(fixed, data)
        if data is None or {"string", "set"} & set(data.item_properties.types.values()):
            ranges["min_items"] = Interval(low=1, high=8, log=True, integer=True)
            ranges["idf_power"] = Interval(low=0.5, high=2.5)
        return ranges


def _train(data: Dataset, params: ContentKnnParams, pool: Pool, seed: int) -> Finished:
    pipeline, features = Pipeline.fit(data.item_properties, params)
    is_cold = np.bincount(data.histories.liked.columns, minlength=len(data.items)) == 0
    scorer = ProfileScorer(pipeline=pipeline, is_cold=is_cold, features=features.unit_rows())
    return Finished(scorer)


CONTENT_KNN = Algorithm(
    name="content-knn",
    summary="Items whose text, tags, numbers and images resemble those that a user likes.",
    params=ContentKnnParams,
    trainer=_train,
    memory=lambda data, params: feature_memory(data.item_properties),
    needs=("item properties",),
)
