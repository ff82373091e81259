"""The shapes of Recombee's answers, for the OpenAPI document. Handlers build plain dictionaries."""

from typing import Annotated, Any, Literal, NotRequired, TypeAlias

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from recengine.data.properties import PropertyType

Ok: TypeAlias = Literal["ok"]
Values: TypeAlias = dict[str, Any]

_CLOSED = ConfigDict(extra="forbid")


@with_config(_CLOSED)
class Recomm(TypedDict):
    id: str
    score: NotRequired[float | None]
    source: NotRequired[Literal["model", "co-occurrence", "content", "popularity"]]
    values: NotRequired[Values]
    reqlEvaluations: NotRequired[Values]


@with_config(_CLOSED)
class Recomms(TypedDict):
    recommId: str
    recomms: list[Recomm]
    modelId: str | None
    numberNextRecommsCalls: int
    abGroup: NotRequired[str]


@with_config(_CLOSED)
class Explanation(TypedDict):
    userId: str
    itemId: str
    modelId: str | None
    verdict: Literal["unknown", "seen", "excluded", "filtered", "outranked", "recommended"]
    message: str
    rules: NotRequired[list[str]]
    rank: NotRequired[int]
    score: NotRequired[float | None]
    source: NotRequired[str]
    because: NotRequired[list[Values]]
    values: NotRequired[Values]
    reqlEvaluations: NotRequired[Values]
    abGroup: NotRequired[str]


class ListedInteraction(TypedDict):
    """With the other fields that it was added with."""

    userId: str
    itemId: str
    timestamp: float | None


@with_config(_CLOSED)
class ListedProperty(TypedDict):
    name: str
    type: PropertyType
    role: NotRequired[Values]
    metadata: NotRequired[list[Values]]


@with_config(_CLOSED)
class ListedScenario(TypedDict):
    id: str
    endpoint: str


@with_config(_CLOSED)
class Counted(TypedDict):
    count: int
    itemIds: list[str]


@with_config(_CLOSED)
class BatchAnswer(TypedDict):
    code: int
    json: Annotated[Any, Field(description="What the request would have been answered alone.")]
