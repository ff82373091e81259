"""The ASGI application for everything under `/{dataset}/`."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from app.api.auth import Keys
from app.api.bodies import parse_object, read_body
from app.api.errors import headers_for
from app.api.rates import Rates
from app.api.recombee import batches
from app.api.recombee.execution import Answer, WriteCombiner, failure, run_entry
from app.api.recombee.quick_reads import ReadCombiner
from app.api.recombee.routing import Entry, match, parse_query
from app.errors import WrongMethodError
from app.infra.event_loop import NeedsThreadError, on_loop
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


class RecombeeEndpoint:
    def __init__(self, service: Service, keys: Keys, impressions: ImpressionLog) -> None:
        self._service, self._keys, self._impressions = service, keys, impressions
        self._writes, self._reads = WriteCombiner(service), ReadCombiner(service, self._caller)
        self._rates = Rates(service.settings.public_rate)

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
        if path in ("batch/", "batch"):
            scope["template"] = "/{dataset}/batch/"
            key, caller = await self._admit(scope, dataset)
            if method != "POST":
                raise WrongMethodError(f"/batch/ takes POST, not {method}.")
            body = await read_body(request, batches.most_bytes(caller))
            run_batch = partial(batches.run_batch, self._service, self._rates, key, caller, body)
            return 200, await run_in_threadpool(run_batch)

        route, ids = match(method, f"/{path}")
        scope["template"] = route.template
        if method == "DELETE" and not path and not scope["raw_path"].endswith(b"/"):
            raise WrongMethodError(f"To erase all of its data, DELETE /{dataset}/ with the slash.")
        params = parse_query(scope["query_string"].decode(errors="replace"))
        if route.params is None and "cascadeCreate" in params:  # in the body, it names a property
            params["!cascadeCreate"] = params.pop("cascadeCreate")
        if method != "GET":
            params |= parse_object(await read_body(request))
        entry = Entry(route, ids, params)
        if route.mode == "write":
            key, caller = await self._admit(scope, dataset)
            return await self._writes.write(key, (caller, entry))
        if route.mode == "quick" and (answer := await self._reads.read(dataset, scope, entry)):
            return answer
        run = partial(run_entry, entry=entry)
        return await run_in_threadpool(self._admitted, scope, dataset, run)

    async def _admit(self, scope: Scope, dataset: str) -> tuple[int, Caller]:
        """The dataset's key, and who is calling."""
        work = partial(self._admitted, scope, dataset, lambda session, by: (session.key, by))
        with suppress(NeedsThreadError), on_loop():
            return work()
        return await run_in_threadpool(work)

    def _caller(self, scope: Scope, session: Session) -> Caller:
        is_public = self._keys.access(scope, session.config) == "public"
        if is_public and "is_paid" not in scope:  # a request that moves to a thread comes again
            self._rates.take(session.key)
            scope["is_paid"] = True
        return Caller(self._impressions, is_public)

    def _admitted(self, scope: Scope, dataset: str, work: Callable[[Session, Caller], T]) -> T:
        try:
            with self._service.open(dataset) as session:
                return work(session, self._caller(scope, session))
        except NoDatasetError:
            self._keys.access(scope, None)  # only the API key may learn that
            raise
