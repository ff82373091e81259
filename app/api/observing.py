"""Every request gets an id, is counted, and is logged if it failed or changed the set-up."""

import logging
import re
from collections.abc import Awaitable, Callable
from random import getrandbits
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.stopping import STOPPING
from app.infra import metrics
from app.infra.logs import request_id

logger = logging.getLogger("app.requests")

_HEADER = b"x-request-id"
_CALLERS_ID = re.compile(rb"[\w.-]{1,64}")
_LEVELS = {500: logging.ERROR, 503: logging.WARNING}
_SET_UP = ("/v1/", "/ui/")


def observed(owner_of: Callable[[Scope], ASGIApp]) -> ASGIApp:
    """All of this is on the path of a recommendation, so it is one flat function."""
    logs_all = logger.isEnabledFor(logging.DEBUG)

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await owner_of(scope)(scope, receive, send)
        started, status = perf_counter(), 499  # what proxies log for a caller who hung up
        for name, id_ in scope["headers"]:
            if name == _HEADER and _CALLERS_ID.fullmatch(id_):
                break
        else:
            id_ = b"%016x" % getrandbits(64)
        request_id.set(id_.decode())  # each request has a context of its own

        def sending(message: Message) -> "Awaitable[None]":
            nonlocal status
            if "status" in message:
                status = message["status"]
                if status == 303:
                    scope["location"] = dict(message["headers"]).get(b"location", b"")
                message["headers"] = [*message["headers"], (_HEADER, id_)]
            return send(message)

        try:
            await owner_of(scope)(scope, receive, sending)
        finally:
            seconds, method = perf_counter() - started, scope["method"]
            route = scope.get("template") or _template(scope)
            metrics.requests.append(((method, route, status), seconds))
            if status in _LEVELS or logs_all or route.startswith(_SET_UP):
                _log(scope, route, status, seconds)

    return application


def _template(scope: Scope) -> str:
    """The route's path with its placeholders. The path itself may hold users' ids."""
    if (route := scope.get("route")) is None:
        return "other"
    path: str = route.path
    # FastAPI leaves out the prefix under which the dashboard includes its pages.
    is_page = scope["path"].startswith("/ui") and not path.startswith("/ui")
    return f"/ui{path}" if is_page else path


def _log(scope: Scope, route: str, status: int, seconds: float) -> None:
    method = scope["method"]
    is_read = method in ("GET", "HEAD") or route.endswith(("/predictions", "/preview"))
    is_refused = status >= 400 or scope.get("location", b"").startswith(b"/ui/sign-in")
    is_change = route.startswith(_SET_UP) and not (is_read or is_refused)
    level = _LEVELS.get(status, logging.INFO if is_change else logging.DEBUG)
    if route == "/ready" and STOPPING.is_set():  # as it should be
        level = logging.DEBUG
    fields = {"method": method, "route": route, "status": status, "seconds": round(seconds, 4)}
    if is_change and (dataset := scope.get("path_params", {}).get("dataset")):
        fields["dataset"] = dataset
    logger.log(level, "%s %s %d", method, route, status, extra=fields)
