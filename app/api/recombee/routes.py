"""What a Recombee route is. Single requests, batches and the OpenAPI document all read one table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from pydantic import ConfigDict

from app.api.recombee.answers import Ok
from app.services.service import Session
from app.services.serving.options import Endpoint
from app.services.serving.selection import Caller
from recengine.options import Options


class Params(Options):
    """A request's query and body together, since the clients differ on what goes where."""

    model_config = ConfigDict(validate_by_name=False)


class Call(NamedTuple):
    session: Session
    caller: Caller
    ids: list[str]
    """From the path, in order."""
    params: Any


@dataclass(frozen=True, eq=False)
class Route:
    methods: tuple[str, ...]
    path: str
    handle: Callable[[Call], Any]
    """Its None stands for Recombee's "ok"."""
    summary: str
    mode: Literal["quick", "read", "write", "alone", "batch"]
    """`quick` starts on the event loop. A `write` shares a transaction with its neighbours."""
    params: type[Options] | None = Params
    """None leaves them unchecked, for a body of property values."""
    status: int = 200
    is_public: bool = False
    example: Mapping[str, Any] | None = None
    answer: Any = "ok"
    answer_type: Any = Ok
    endpoint: Endpoint | None = None
    """For a first page of recommendations."""

    @cached_property
    def segments(self) -> tuple[str | None, ...]:
        """None stands for an id."""
        return tuple(None if part[:1] == "{" else part for part in self.path[1:].split("/"))

    @cached_property
    def template(self) -> str:
        """As the OpenAPI document and the figures name it."""
        return f"/{{dataset}}{self.path or '/(unsupported)'}"

    def ids_in(self, parts: list[str]) -> list[str] | None:
        """None unless these parts of a path, as many as `segments`, are this route's."""
        ids = []
        for wanted, part in zip(self.segments, parts, strict=True):
            if wanted is None and part:
                ids.append(part)
            elif wanted != part:
                return None
        return ids
