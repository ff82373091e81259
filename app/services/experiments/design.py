"""What an experiment compares, which group a user is in, and which recommIds are its own."""

import re
from bisect import bisect_right
from hashlib import blake2b
from itertools import accumulate
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeAlias

from pydantic import AfterValidator, Field, model_validator
from pydantic.alias_generators import to_camel
from sqlalchemy import Row

from recengine.data.feedback import Kind
from recengine.options import Options

NO_GROUP = "default"
MAX_GROUPS = 10

_NAME = re.compile("[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


def _checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError(
            "Use 1 to 64 letters, digits, '_', '-' or '.', and start with a letter or digit"
        )
    return name


Outcome: TypeAlias = Literal["clicks", "conversions"]
Name: TypeAlias = Annotated[
    str, AfterValidator(_checked_name), Field(json_schema_extra={"pattern": f"^{_NAME.pattern}$"})
]
Kinds: TypeAlias = Annotated[
    list[Literal["detailView", "purchase", "rating", "cartAddition", "bookmark", "viewPortion"]],
    Field(min_length=1, max_length=len(Kind)),
]

_SEAL_BYTES = 4


class Group(Options):
    name: Name
    """What `abGroup` says for its users."""
    model: str | None = None
    """By default, the one that is active when the experiment starts."""
    weight: Annotated[float, Field(ge=0.001, le=1000)] = 1
    """Users are shared out in proportion to it."""


class StoredGroup(Group):
    model: str
    algorithm: str
    """Its results outlive its model."""


class Design(Options):
    groups: Annotated[list[Group], Field(min_length=2, max_length=MAX_GROUPS)]
    """The first is the control, with which the others are compared."""
    scenario: Annotated[str, Field(min_length=1, max_length=256)] | None = None
    """Only requests that name this scenario take part."""
    click_on: Kinds = ["detailView"]
    """The kinds of event that count as a click."""
    convert_on: Kinds = ["purchase"]
    """The kinds of event that count as a conversion."""

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        names = {group.name for group in self.groups}
        if len(names) < len(self.groups) or NO_GROUP in names:
            raise ValueError(f"Give each group a name of its own, other than {NO_GROUP!r}")
        return self


class Place(NamedTuple):
    """A user's group."""

    experiment: "Running"
    arm: int
    name: str
    model: str


class Running:
    def __init__(self, row: Row[Any]) -> None:
        self.id, self.number, self.salt = row.id, row.number, row.salt
        groups = [StoredGroup.parse(group) for group in row.definition["groups"]]
        self.design = Design.parse(row.definition | {"groups": groups})
        self._places = [Place(self, n, g.name, g.model) for n, g in enumerate(groups)]
        self.models = {place.model for place in self._places}
        *sums, total = accumulate(group.weight for group in groups)
        self._bounds = [int(part / total * 2**64) for part in sums]
        self._key = bytes.fromhex(self.salt)

    def covers(self, scenario: str | None, has_own_model: bool) -> bool:
        """A scenario's own model gives way only to an experiment on that very scenario."""
        wanted = self.design.scenario
        return not has_own_model if wanted is None else scenario == wanted

    def place_of(self, user_id: str) -> Place:
        """The same on every host, and unrelated to the user's group in any other experiment."""
        digest = blake2b(user_id.encode(), digest_size=8, key=self._key).digest()
        return self._places[bisect_right(self._bounds, int.from_bytes(digest))]

    def sealed(self, recomm_id: str, user_key: int) -> str:
        """Its last digits become proof that this experiment gave it to this user.

        So an event needs no impression, which may not be stored yet, or may have expired.
        """
        stem = recomm_id[: -2 * _SEAL_BYTES]
        message = f"{stem} {user_key}".encode()
        return stem + blake2b(message, digest_size=_SEAL_BYTES, key=self._key).hexdigest()

    def outcomes_of(self, kind: Kind) -> list[Outcome]:
        kinds: dict[Outcome, Kinds] = {
            "clicks": self.design.click_on,
            "conversions": self.design.convert_on,
        }
        return [outcome for outcome, own in kinds.items() if to_camel(kind.name.lower()) in own]
