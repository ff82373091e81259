"""The ASGI application for everything under `/{dataset}/`."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from app.api.auth import Keys
from app.api.bodies import parse_object, read_body
from app.api.errors import headers_for
from app.api.recombee import batches
from app.api.recombee.execution import Answer, WriteCombiner, failure, run_entry
from app.api.recombee.routing import Entry, match, parse_query
from app.errors import WrongMethodError
from app.infra.event_loop import NeedsThreadError, leave_loop, try_on_loop
from app.services.service import NoDatasetError, Service, Session
from app.services.serving.impressions import ImpressionLog
from app.services.serving.selection import Caller

T = TypeVar("T")

# Any page may call: the signature or key decides, and cookies play no part.
_ANY_ORIGIN = (b"access-control-allow-origin", b"*")
_HEADERS = [(b"content-type", b"application/json"), (b"cache-control", b"no-store"), _ANY_ORIGIN]
_PREFLIGHT_HEADERS = [
    _ANY_ORIGIN,
    (b"access-control-allow-methods", b"GET, POST, PUT, DELETE"),
    (b"access-control-allow-headers", b"*, authorization"),
    (b"access-control-max-age", b"86400"),
]


async def _on_loop_if_short(work: Callable[[], T]) -> T:
    try:
        return try_on_loop(work)
    except NeedsThreadError:
        return await run_in_threadpool(work)


class RecombeeEndpoint:
    def __init__(self, service: Service, keys: Keys, impressions: ImpressionLog) -> None:
        self._service, self._keys, self._impressions = service, keys, impressions
        self._combiner = WriteCombiner(service)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] == "OPTIONS":
            status, headers, body = 204, _PREFLIGHT_HEADERS, b""
        else:
            try:
                status, answer = await self._answer(Request(scope, receive))
            except ClientDisconnect:
                return
            except Exception as error:
                status, answer = failure(error)
            body = to_json(answer, inf_nan_mode="null")
            headers = [*_HEADERS, (b"content-length", b"%d" % len(body))]
            if status >= 400:
                headers += [(k.encode(), v.encode()) for k, v in headers_for(status).items()]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _answer(self, request: Request) -> Answer:
        scope, method = request.scope, request.scope["method"]
        dataset, _, path = scope["raw_path"].decode(errors="replace")[1:].partition("/")

        def admit() -> tuple[int, Caller]:
            return self._admitted(scope, dataset, lambda session, caller: (session.key, caller))

        if path in ("batch/", "batch"):
            key, caller = await _on_loop_if_short(admit)
            if method != "POST":
                raise WrongMethodError(f"/batch/ takes POST, not {method}.")
            body = await read_body(request, batches.most_bytes(caller))
            return 200, await run_in_threadpool(batches.run_batch, self._service, key, caller, body)

        route, ids = match(method, f"/{path}")
        if method == "DELETE" and not path and not scope["raw_path"].endswith(b"/"):
            raise WrongMethodError(f"To erase all of its data, DELETE /{dataset}/ with the slash.")
        params = parse_query(scope["query_string"].decode(errors="replace"))
        if route.params is None and "cascadeCreate" in params:  # in the body, it names a property
            params["!cascadeCreate"] = params.pop("cascadeCreate")
        if method != "GET":
            params |= parse_object(await read_body(request))
        entry = Entry(route, ids, params)
        if route.mode == "write":
            key, caller = await _on_loop_if_short(admit)
            return await self._combiner.write(key, (caller, entry))

        def run() -> Answer:
            if route.mode != "quick":
                leave_loop()
            return self._admitted(scope, dataset, partial(run_entry, entry=entry))

        return await _on_loop_if_short(run)

    def _admitted(self, scope: Scope, dataset: str, work: Callable[[Session, Caller], T]) -> T:
        try:
            with self._service.open(dataset) as session:
                is_public = self._keys.access(scope, session.config) == "public"
                return work(session, Caller(self._impressions, is_public))
        except NoDatasetError:
            self._keys.access(scope, None)  # only the API key may learn that
            raise
