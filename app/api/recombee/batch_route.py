"""The route of a batch. The endpoint runs its entries, so it has no handler of its own."""

from typing import Annotated, Any

from pydantic import Field

from app.api.recombee.answers import BatchAnswer
from app.api.recombee.routes import Params, Route


class BatchEntry(Params):
    method: str
    path: Annotated[str, Field(pattern="^/")]
    """Without the dataset's id or a query: a question mark is part of an id."""
    params: dict[str, Any] | None = None


class Batch(Params):
    requests: list[BatchEntry]
    distinct_recomms: bool | None = None
    """Recommend no item twice to one user within the batch."""


BATCH = Route(
    ("POST",),
    "/batch/",
    lambda _: None,
    "Run many requests in order",
    "batch",
    Batch,
    example={"requests": [{"method": "PUT", "path": "/items/tea"}]},
    answer=[{"code": 201, "json": "ok"}],
    answer_type=list[BatchAnswer],
)
