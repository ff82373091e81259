"""Side information: a few dense columns about each item or user, for models that can do without."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recengine.arrays import Array
from recengine.data.properties import Properties
from recengine.errors import InvalidInputError
from recengine.features.pipeline import FeatureParams, Pipeline
from recengine.stored import Stored

_FEATURES = FeatureParams(min_items=2)


@dataclass(frozen=True, eq=False)
class Side(Stored):
    pipeline: Pipeline | None
    columns: Array

    @classmethod
    def none(cls) -> Self:
        return cls(None, np.empty(0, np.int64))

    @classmethod
    def fit(cls, properties: Properties, size: int) -> tuple[Self, Array]:
        """The `size` features that weigh most, or none if no property is usable; and their values."""
        nothing = cls.none(), np.empty((len(properties), 0), np.float32)
        if not size or not properties.types:
            return nothing
        try:
            pipeline, features = Pipeline.fit(properties, _FEATURES)
        except InvalidInputError:
            return nothing
        columns = np.sort(np.argsort(-features.column_squares(), kind="stable")[:size])
        return cls(pipeline, columns), features.columns(columns).astype(np.float32)

    def transform(self, properties: Properties | None, count: int) -> Array:
        if self.pipeline is None:
            return np.empty((count, 0), np.float32)
        features = self.pipeline.transform(properties or Properties.empty(count))
        return features.columns(self.columns).astype(np.float32)
