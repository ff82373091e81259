"""What every algorithm declares, and the trainer that it supplies."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, Self, TypeVar

from pydantic import ConfigDict

from recengine.data.dataset import Dataset
from recengine.data.properties import PropertyType
from recengine.data.ratings import has_ratings, has_times
from recengine.errors import InvalidInputError, unknown_name
from recengine.options import Options
from recengine.parallel.pool import Pool
from recengine.scoring.base import Scorer
from recengine.search.ranges import Range

Need = Literal["ratings", "order", "item properties", "user properties"]


@dataclass(frozen=True)
class Searched:
    """Marks a parameter that tuning searches by default, and over which range."""

    range: Range


class Params(Options):
    """An algorithm's hyper-parameters, snake_case everywhere."""

    model_config = ConfigDict(alias_generator=None)

    def for_data(self, data: Dataset) -> Self:
        """Override this to fill in the defaults that depend on the data."""
        return self

    def needs(self) -> tuple[Need, ...]:
        """Override this where some values need more of the events than the algorithm does."""
        return ()

    def idle(self) -> dict[str, str]:
        """Override this to name the parameters that these values leave unused, and what they need."""
        return {}

    @classmethod
    def search_ranges(cls, fixed: Mapping[str, Any], data: Dataset | None) -> dict[str, Range]:
        """Override this where a range depends on the data, or on a parameter that is `fixed`."""
        return {
            name: mark.range
            for name, field in cls.model_fields.items()
            for mark in field.metadata
            if isinstance(mark, Searched)
        }


class Trainer(ABC):
    """One model being trained. Progress, deadlines and cancelling happen between its steps."""

    epochs: int

    @abstractmethod
    def step(self) -> None:
        """Train for one epoch."""

    @abstractmethod
    def export(self) -> Scorer:
        """The model so far. It may share memory with the trainer, until the next step."""


class Finished(Trainer):
    """For a model that is made in one go."""

    epochs = 0

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer

    def step(self) -> None:
        """Never called."""

    def export(self) -> Scorer:
        return self._scorer


P = TypeVar("P", bound=Params)


@dataclass(frozen=True)
class Algorithm(Generic[P]):
    name: str
    summary: str
    params: type[P]
    trainer: Callable[[Dataset, P, Pool, int], Trainer]
    """Called with the data, the parameters, the pool to work on and a seed."""
    memory: Callable[[Dataset, P], int]
    """About how many bytes training needs, beyond the data."""
    needs: tuple[Need, ...] = ()
    starts_from: str | None = None
    """A cheaper algorithm, whose best trial tells a search where the shared parameters belong."""
    predicts_ratings: bool | Mapping[str, Any] = False
    """Whether its models predict ratings; or the parameter values with which they do."""
    uses: tuple[Need, ...] = ()
    """What it also learns from, where the data has it."""

    @property
    def rating_params(self) -> Mapping[str, Any]:
        """What must be set for its models to predict ratings."""
        return {} if isinstance(self.predicts_ratings, bool) else self.predicts_ratings

    def require_data(self, data: Dataset, params: P | None = None) -> None:
        self.require(data.item_properties.types, data.user_properties.types)
        self.require_events(has_ratings(data.histories), has_times(data.histories), params)

    def require_events(self, has_ratings: bool, has_times: bool, params: P | None = None) -> None:
        """Refuse events that lack what this algorithm learns from: always, or with `params`."""
        needs = self.needs + (params.needs() if params else ())
        subject = self.name if needs == self.needs else f"With these parameters, {self.name}"
        if "ratings" in needs and not has_ratings:
            raise InvalidInputError(
                f"{subject} learns from ratings, and this dataset has none. Import interactions "
                "with a 'rating' column, or choose als, which learns from any kind of event."
            )
        if "order" in needs and not has_times:
            raise InvalidInputError(
                f"{subject} learns from the order of events, and none here has a timestamp. "
                "Import interactions with a 'timestamp' column, or choose als."
            )

    def require(
        self, item_types: Mapping[str, PropertyType], user_types: Mapping[str, PropertyType]
    ) -> None:
        """Refuse a catalogue that has no properties, if this algorithm learns from them.

        Any type can be of use; whether the values are shows only in training.
        """
        for entity, types in (("item", item_types), ("user", user_types)):
            if f"{entity} properties" in self.needs and not types:
                raise InvalidInputError(
                    f"{self.name} learns from {entity} properties, and this dataset has no usable "
                    f"ones. Import {entity}s with text, tags, numbers or images, or choose als."
                )

    def parse(self, values: Mapping[str, Any], prefix: str = "params") -> P:
        for name in values:
            if name not in self.params.model_fields:
                raise unknown_name(f"{self.name} parameter", name, self.params.model_fields)
        return self.params.parse(values, prefix)

    def parse_recipe(self, values: Mapping[str, Any], prefix: str = "params") -> P:
        """As `parse`, but refusing a value that would do nothing. A search may well visit one."""
        params = self.parse(values, prefix)
        for name, needed in params.idle().items():
            others = {key: value for key, value in values.items() if key != name}
            if getattr(params, name) != getattr(self.parse(others, prefix), name):
                raise InvalidInputError(f"{name} has an effect only with {needed}. Remove it.")
        return params
