"""What a recommendation request may ask for."""

from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, field_validator

from recengine.errors import InvalidInputError, unknown_name
from recengine.options import Options

MAX_COUNT = 10_000
MAX_DIVERSE_COUNT = 200
MAX_ROTATION_SECONDS = 86_400

Endpoint: TypeAlias = Literal["items-to-user", "items-to-item", "users-to-user", "users-to-item"]

_BY_POPULARITY = ("recombee:popular", "ecommerce:bestseller", "news:popular", "video:popular")
_BY_MODEL = (
    *("recombee:default", "recombee:homepage", "recombee:personal", "recombee:similar"),
    *("ecommerce:homepage", "ecommerce:similar-products", "news:personal", "video:personal"),
)


def _as_text(value: Any) -> Any:
    """Recombee's clients send a caller's integer ids as numbers."""
    return str(value) if type(value) is int else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _split_names(names: list[str]) -> list[str]:
    """Property names hold no commas, so a comma always separates two."""
    return [name.strip() for text in names for name in text.split(",") if name.strip()]


def _logic_name(logic: Any) -> Any:
    if isinstance(logic, dict):
        if logic.keys() - {"name", "settings"} or logic.get("settings"):
            raise ValueError("A logic's settings are not supported; give only its name")
        logic = logic.get("name", "recombee:default")
    if isinstance(logic, str) and logic not in _BY_POPULARITY + _BY_MODEL:
        raise unknown_name("logic", logic, _BY_MODEL + _BY_POPULARITY)
    return logic


Id: TypeAlias = Annotated[str, BeforeValidator(_as_text)]
Names: TypeAlias = Annotated[list[Id], BeforeValidator(_as_list), Field(max_length=100_000)]
PropertyNames: TypeAlias = Annotated[Names, AfterValidator(_split_names)]
Logic: TypeAlias = Annotated[str, BeforeValidator(_logic_name)]
Share: TypeAlias = Annotated[float, Field(ge=0, le=1)]
Count: TypeAlias = Annotated[int, Field(ge=1, le=MAX_COUNT)]


def is_by_popularity(logic: str | None) -> bool:
    return logic in _BY_POPULARITY


class RecommendOptions(Options):
    model_config = ConfigDict(validate_by_name=False)

    count: Count = 10
    scenario: str | None = None
    """Adds that stored scenario's filter, booster, logic and model. Any other label is allowed."""
    cascade_create: bool = False
    """Create an unknown user or item instead of answering 404."""
    filter: str | None = None
    """ReQL: only results for which it is true."""
    booster: str | None = None
    """ReQL: multiplies each result's score."""
    logic: Logic | None = None
    return_properties: bool | None = None
    """By default, only if `includedProperties` is given."""
    included_properties: PropertyNames | None = None
    reql_expressions: Annotated[dict[str, str], Field(max_length=100)] | None = None
    diversity: Share = 0
    min_relevance: Literal["low", "medium", "high"] = "low"
    """`medium` leaves out popular fillers; `high` also whatever scores under half the best."""
    rotation_rate: Share = 0
    """How much to hold back what this user was shown lately. Without a user, nothing was."""
    rotation_time: Annotated[float, Field(gt=0, le=MAX_ROTATION_SECONDS)] = 7200
    target_user_id: Id | None = None
    """Who is looking at the item."""
    user_impact: Share = 0
    """How much that user's taste counts beside the item. Without a user, the item alone does."""
    expert_settings: dict[str, Any] | None = None
    return_ab_group: bool = False
    model: str | None = None
    """Answer from this stored model instead of the active one."""
    exclude_seen: bool | None = None
    """By default, the dataset's setting."""
    exclude: Names = Field(default_factory=list)
    return_scores: bool = False

    @field_validator("expert_settings")
    @classmethod
    def _refuse_expert_settings(cls, settings: dict[str, Any] | None) -> None:
        if settings:
            raise ValueError("There are no expert settings; remove them")


_ROTATION = {"rotation_rate", "rotation_time"}
_TARGET = {"target_user_id", "user_impact"}
NOT_FOR: dict[Endpoint, set[str]] = {
    "items-to-user": _TARGET,
    "items-to-item": set(),
    "users-to-user": _TARGET | {"model", "exclude_seen"},
    "users-to-item": _TARGET | _ROTATION,
}


class Question(NamedTuple):
    """`source` is the id of the user or item that the recommendations are for."""

    endpoint: Endpoint
    source: str
    options: RecommendOptions

    @property
    def user(self) -> str | None:
        return self.source if self.endpoint.endswith("user") else self.options.target_user_id

    @property
    def item(self) -> str | None:
        return self.source if self.endpoint.endswith("item") else None

    def check(self) -> None:
        options = self.options
        for name in options.model_fields_set & NOT_FOR[self.endpoint]:
            alias = RecommendOptions.model_fields[name].alias
            raise InvalidInputError(f"{alias} does not apply to {self.endpoint}. Remove it.")
        if options.diversity and options.count > MAX_DIVERSE_COUNT:
            raise InvalidInputError(f"With diversity, count may be at most {MAX_DIVERSE_COUNT}.")
