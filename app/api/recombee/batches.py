"""Batch: many requests in one, run in order through the same routes."""

from typing import Annotated, Any

from pydantic import Field

from app.api.bodies import MAX_JSON_BYTES, parse_object
from app.api.rates import Rates
from app.api.recombee.execution import run_all
from app.api.recombee.routes import Params
from app.api.recombee.routing import Entry, match
from app.errors import NotFoundError, TooLargeError, WrongMethodError
from app.services.service import Service
from app.services.serving.selection import Caller


class BatchEntry(Params):
    method: str
    path: Annotated[str, Field(pattern="^/")]
    """Without the dataset's id or a query: a question mark is part of an id."""
    params: dict[str, Any] | None = None


class Batch(Params):
    requests: list[BatchEntry]
    distinct_recomms: bool | None = None
    """Recommend no item twice to one user within the batch."""


def most_bytes(caller: Caller) -> int:
    return MAX_JSON_BYTES if caller.is_public else 128 << 20


def run_batch(
    service: Service, rates: Rates, dataset: int, caller: Caller, body: bytes
) -> list[dict[str, Any]]:
    values, most = parse_object(body), 100 if caller.is_public else 10_000
    if isinstance(values.get("requests"), list) and len(values["requests"]) > most:
        raise TooLargeError(f"With this token a batch may hold {most:,} requests. Split it.")
    batch = Batch.parse(values)
    if caller.is_public:
        rates.take(dataset, max(len(batch.requests), 1), paid=1)
    work = [(caller, _entry(number, request)) for number, request in enumerate(batch.requests)]
    caller.shown = {} if batch.distinct_recomms else None
    return [{"code": status, "json": answer} for status, answer in run_all(service, dataset, work)]


def _entry(number: int, request: BatchEntry) -> Entry:
    try:
        route, ids = match(request.method.upper(), request.path)
    except (NotFoundError, WrongMethodError) as error:
        raise NotFoundError(f"Nothing was done, because of requests.{number}: {error}") from None
    return Entry(route, ids, request.params or {})
