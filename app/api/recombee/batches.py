"""Batch: many requests in one, for the same routes."""

from typing import Any

from app.api.bodies import MAX_JSON_BYTES, parse_object
from app.api.rates import Rates
from app.api.recombee.batch_route import BATCH, Batch, BatchEntry
from app.api.recombee.routing import Entry, match
from app.errors import NotFoundError, TooLargeError, WrongMethodError
from app.services.serving.selection import Caller


def most_bytes(caller: Caller) -> int:
    return MAX_JSON_BYTES if caller.is_public else 128 << 20


def entries_of(
    query: dict[str, Any], body: bytes, rates: Rates, dataset: int, caller: Caller
) -> list[Entry]:
    """Also takes a public caller's payment, and notes `distinctRecomms` in the caller."""
    values, most = query | parse_object(body), 100 if caller.is_public else 10_000
    if isinstance(values.get("requests"), list) and len(values["requests"]) > most:
        raise TooLargeError(f"With this token a batch may hold {most:,} requests. Split it.")
    batch = Batch.parse(values)
    if caller.is_public:
        rates.take(dataset, max(len(batch.requests), 1), paid=1)
    caller.shown = {} if batch.distinct_recomms else None
    return [_entry(number, request) for number, request in enumerate(batch.requests)]


def _entry(number: int, request: BatchEntry) -> Entry:
    try:
        route, ids = match(request.method.upper(), request.path)
        if route is BATCH:
            raise NotFoundError("A batch cannot hold another.")
    except (NotFoundError, WrongMethodError) as error:
        raise NotFoundError(f"Nothing was done, because of requests.{number}: {error}") from None
    return Entry(route, ids, request.params or {})
