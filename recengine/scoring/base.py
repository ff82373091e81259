"""What every trained model can do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

from recengine.arrays import Array
from recengine.data.histories import Histories
from recengine.data.properties import Properties


@dataclass(frozen=True, eq=False)
class Scorer(ABC):
    """Scores are new float32 arrays with a column for each item; -inf means "no opinion".

    A scorer is a dataclass of arrays and JSON values, and its fields are its stored form.
    """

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

    def to_content(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        return cls(**content)
