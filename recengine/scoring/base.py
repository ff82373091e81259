"""What every trained model can do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

from recengine.arrays import Array
from recengine.data.histories import Histories
from recengine.data.properties import Properties
from recengine.stored import Stored


@dataclass(frozen=True, eq=False)
class Scorer(Stored, ABC):
    """Scores are new float32 arrays with a column for each item; -inf means "no opinion"."""

    family: ClassVar[str]
    uses_user_properties: ClassVar[bool] = False
    """Whether scores depend on `Histories.properties`, which a caller should then supply."""
    uses_content: ClassVar[bool] = False
    """Whether `with_items` can make new items recommendable."""

    @abstractmethod
    def score_items(self, histories: Histories) -> Array:
        """A row for each history, whether or not training saw its user."""

    @abstractmethod
    def score_similar(self, items: Array) -> Array:
        """A row for each of these items."""

    def with_items(self, positions: Array, properties: Properties, item_count: int) -> Self:
        """Told of these items' properties, which only a scorer that uses content heeds."""
        return self

    def without_users(self) -> Self:
        """Without anything about single users that scoring does not need."""
        return self
