"""The ASGI application that answers under /ui."""

from typing import Any
from urllib.parse import urlencode

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from starlette.middleware.gzip import GZipMiddleware
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from app.api import errors
from app.services.service import Service
from app.web import guards
from app.web.pages import (
    automation,
    catalogue,
    connect,
    datasets,
    experiments,
    exports,
    imports,
    jobs,
    models,
    overview,
    pictures,
    playground,
    settings,
    sign_in,
    sources,
    tuning,
)
from app.web.rendering import STATIC, STATIC_URL, is_from_script, page
from app.web.sessions import Sessions

PAGES = (
    *(datasets, overview, imports, sources, exports, catalogue, pictures),
    *(tuning, jobs, models, playground, experiments, automation, connect, settings),
)


class _Assets(StaticFiles):
    """Their URL changes with their content, so browsers may keep them."""

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers["cache-control"] = "max-age=31536000, immutable"
        return response


def _respond(request: Request, error: Exception) -> Response:
    if is_from_script(request):
        return errors.respond(request, error)
    if isinstance(error, guards.SignedOutError):
        here = f"{request.url.path}?{request.url.query}".removesuffix("?")
        query = f"?{urlencode({'next': here})}" if request.method == "GET" else ""
        return RedirectResponse(f"/ui/sign-in{query}", 303)
    status, message, _ = errors.explain(request, error)
    return page(request, "error", status=status, message=message)


def create_dashboard(service: Service, api_key: str) -> ASGIApp:
    dashboard = FastAPI(
        openapi_url=None,
        dependencies=[Depends(guards.require_own_page)],
        telemetry={"tracing": False, "metrics": False, "logs": False},
        redirect_slashes=False,
    )
    dashboard.state.service, dashboard.state.sessions = service, Sessions(service, api_key)
    dashboard.include_router(sign_in.router, prefix="/ui")
    for module in PAGES:
        signed_in = [Depends(guards.require_session)]
        dashboard.include_router(module.router, prefix="/ui", dependencies=signed_in)
    # Only these are compressed: a page's compressed size could give its tokens away.
    dashboard.mount(STATIC_URL, GZipMiddleware(_Assets(directory=STATIC), compresslevel=5))
    errors.install(dashboard, _respond)
    return guards.with_headers(dashboard)
