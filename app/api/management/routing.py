"""What the management routes share: their guard, their dependencies and their OpenAPI examples."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Path, Query, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.types import Message

from app.api.auth import Keys
from app.api.bodies import parse_object, read_body
from app.api.errors import ErrorBody, error_body
from app.errors import NotFoundError, UnauthorizedError
from app.services import jobs
from app.services.config import Config
from app.services.service import Service
from recengine.errors import InvalidInputError, suggestion


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


CurrentService = Annotated[Service, Depends(_service)]
DatasetId = Annotated[str, Path(examples=["shop"])]
PageSize = Annotated[int, Query(ge=1, le=1000)]
PageOffset = Annotated[int, Query(ge=0, lt=2**31)]


def answers(example: Any, status: int = 200) -> dict[int | str, dict[str, Any]]:
    return {status: {"content": {"application/json": {"example": example}}}}


def body_like(example: Any) -> Any:
    return Body(examples=[example])


ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorBody, "description": "The message says what to change."}
    | answers(error_body(404, "There is no dataset 'shop'. Register it with POST /v1/datasets."))[
        200
    ]
}

UNAVAILABLE: dict[int | str, dict[str, Any]] = {
    503: {"model": ErrorBody, "description": "Storage cannot be reached. Try again shortly."}
}


class GuardedRoute(APIRoute):
    """Checks the caller before it reads anything, and refuses whatever the route would ignore."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            keys: Keys = request.app.state.keys
            if not keys.has_api_key(request.scope):
                if not request.path_params.keys() & {"dataset", "job"}:
                    raise UnauthorizedError(
                        "This route takes the API key alone. Send it as 'Authorization: Bearer KEY'."
                    )
                keys.check_bearer(request.scope, await run_in_threadpool(_config_for, request))
            self._check_query(request)
            if self.body_field:
                return await handle(await _as_json(request))
            is_upload = "requestBody" in (self.openapi_extra or {})
            if not is_upload and (fields := parse_object(await read_body(request))):
                raise InvalidInputError(
                    f"This route takes no body. Remove {next(iter(fields))[:80]!r}."
                )
            return await handle(request)

        return guarded

    def _check_query(self, request: Request) -> None:
        known = [field.alias for field in self.dependant.query_params]
        known += [extra["name"] for extra in (self.openapi_extra or {}).get("parameters", [])]
        for name in request.query_params:
            if name not in known:
                raise InvalidInputError(
                    f"Unknown query parameter {name!r}.{suggestion(name, known)} "
                    f"This route takes: {', '.join(known) or 'none'}."
                )


def _config_for(request: Request) -> Config | None:
    """Of the dataset that the route is about, if it exists."""
    service, names = request.app.state.service, request.path_params
    try:
        dataset = names.get("dataset") or jobs.find(service, names["job"])["dataset"]
        with service.open(dataset) as session:
            config: Config = session.config
            return config
    except NotFoundError:
        return None


async def _as_json(request: Request) -> Request:
    body = to_json(parse_object(await read_body(request)))

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    keys = [header for header in request.scope["headers"] if header[0] == b"authorization"]
    request.scope["headers"] = [*keys, (b"content-type", b"application/json")]
    return Request(request.scope, receive)


def guarded_router(tag: str, prefix: str = "/v1") -> APIRouter:
    documented_key = Depends(HTTPBearer(auto_error=False, scheme_name="bearer"))
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        route_class=GuardedRoute,
        dependencies=[documented_key],
        responses=ERRORS | UNAVAILABLE,
    )
