"""The ASGI application for everything under `/{dataset}/`."""

from functools import partial

from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from app.api.auth import Keys
from app.api.bodies import has_body, parse_object, read_body
from app.api.errors import headers_for
from app.api.rates import Rates
from app.api.recombee import batches
from app.api.recombee.arrivals import Admitted, Arrivals
from app.api.recombee.execution import Answer, WriteCombiner, failure, run_all
from app.api.recombee.routing import Entry, match, parse_query
from app.api.recombee.threads import Threads
from app.errors import WrongMethodError
from app.services.service import Service, State
from app.services.serving.impressions import ImpressionLog
from app.services.serving.selection import Caller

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
        self._service, self._rates = service, Rates(service.settings.public_rate)
        self._arrivals = Arrivals(service, keys, self._rates, impressions)
        self._writes = WriteCombiner(service)
        # Together they stay below the 20 connections of PostgreSQL's pool. Writes take turns anyway.
        self._reading, self._writing = Threads(12, seconds=30), Threads(3, seconds=300)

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
        scope = request.scope
        dataset, slash, path = scope["raw_path"].decode(errors="replace")[1:].partition("/")
        if scope["method"] == "DELETE" and not slash:
            raise WrongMethodError(f"To erase all of its data, DELETE /{dataset}/ with the slash.")
        route, ids = match(scope["method"], f"/{path}")
        scope["template"] = route.template
        params = parse_query(scope["query_string"].decode(errors="replace"))
        if route.params is None and "cascadeCreate" in params:  # in the body, it names a property
            params["!cascadeCreate"] = params.pop("cascadeCreate")
        if has_body(scope) and route.mode != "batch":  # whose limit depends on the caller
            params |= parse_object(await read_body(request))
        entry = Entry(route, ids, params)

        outcome = await self._arrivals.join(dataset, scope, entry)
        if outcome is None:
            outcome = await run_in_threadpool(self._arrivals.admit, dataset, scope)
        if not isinstance(outcome, Admitted):
            return outcome
        state, caller = outcome
        if route.mode == "write":
            return await self._writes.write(state, (caller, entry))
        if route.mode != "batch":
            return (await self._run(state.key, state, caller, [entry]))[0]
        body = await read_body(request, batches.most_bytes(caller))
        entries = await run_in_threadpool(
            batches.entries_of, params, body, self._rates, state.key, caller
        )
        # Its state is read again, since the body may have taken long to arrive.
        answers = await self._run(state.key, None, caller, entries)
        return 200, [{"code": status, "json": answer} for status, answer in answers]

    async def _run(
        self, dataset: int, state: State | None, caller: Caller, entries: list[Entry]
    ) -> list[Answer]:
        has_writes = any(entry.route.mode in ("write", "alone") for entry in entries)
        work = [(caller, entry) for entry in entries]
        run = partial(run_all, self._service, state or dataset, work)
        return await (self._writing if has_writes else self._reading).run(dataset, run)
