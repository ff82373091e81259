"""What events mean: their kinds, and how strongly each says that a user likes an item."""

from enum import IntEnum
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from recengine.arrays import Array
from recengine.options import Options


class Kind(IntEnum):
    """Recombee's six kinds of interaction. The numbers are stored, so they never change."""

    DETAIL_VIEW = 0
    PURCHASE = 1
    RATING = 2
    CART_ADDITION = 3
    BOOKMARK = 4
    VIEW_PORTION = 5


Weight = Annotated[float, Field(ge=0, le=1000)]


class KindWeights(Options):
    """What one event of each kind counts for."""

    detail_view: Weight = 1
    purchase: Weight = 3
    rating: Weight = 1
    cart_addition: Weight = 2
    bookmark: Weight = 2
    view_portion: Weight = 1


class Feedback(Options):
    """How raw values become strengths. Changing it never changes the stored events."""

    rating_scale: tuple[float, float] | None = None
    """The lowest and highest rating. Inferred from the ratings unless set."""
    rating_threshold: float | None = None
    """Ratings below this are seen but not liked. The middle of the scale unless set."""
    kind_weights: KindWeights = KindWeights()

    @model_validator(mode="after")
    def _check_scale(self) -> Self:
        if self.rating_scale and self.rating_scale[0] >= self.rating_scale[1]:
            raise ValueError("ratingScale must be [lowest, highest], with lowest below highest")
        return self

    @property
    def scale(self) -> tuple[float, float]:
        return self.rating_scale or (-1, 1)

    @property
    def threshold(self) -> float:
        return sum(self.scale) / 2 if self.rating_threshold is None else self.rating_threshold

    @cached_property
    def weights_by_kind(self) -> tuple[float, ...]:
        return tuple(getattr(self.kind_weights, kind.name.lower()) for kind in Kind)

    def for_ratings(self, ratings: Array) -> Self:
        """With a scale that holds these ratings, unless one is set."""
        if self.rating_scale or not len(ratings):
            return self
        lowest, highest = float(np.min(ratings)), float(np.max(ratings))
        fitting = (scale for scale in _USUAL_SCALES if scale[0] <= lowest and highest <= scale[1])
        scale = next(fitting, (min(lowest, 0.0), max(highest, 0.0)))
        return self.model_copy(update={"rating_scale": scale})


_USUAL_SCALES = [
    (float(lowest), float(highest))
    for lowest, highest in [(0, 1), (-1, 1), (1, 5), (0.5, 5), (0, 5), (1, 10), (0, 10), (0, 100)]
]
