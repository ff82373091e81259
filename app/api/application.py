"""The ASGI application."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp, Scope

from app.api import errors, health, metrics, stopping
from app.api.auth import Keys
from app.api.management import (
    datasets,
    experiments,
    freshness,
    imports,
    jobs,
    models,
    predictions,
    registries,
    scenarios,
    webhooks,
)
from app.api.observing import observed
from app.api.recombee.endpoint import RecombeeEndpoint
from app.api.recombee.openapi import describe_routes
from app.infra.heap import share_one_heap
from app.infra.logs import configure_logging
from app.infra.metrics import counting
from app.infra.repeating import repeating
from app.infra.settings import Settings
from app.services.datasets import OWN_PATHS
from app.services.readiness import Readiness
from app.services.service import Service
from app.services.serving.impressions import ImpressionLog
from app.web import reference
from app.web.application import create_dashboard
from recengine.parallel.pool import single_threaded_blas

_OBJECTS_BETWEEN_COLLECTIONS = 10_000  # a few groups of requests; Python's own is 700 or 2,000
_TIDY_MEMORY_SECONDS, _TIDY_FILES_SECONDS = 5, 60
_DESCRIPTION = (
    "Upload interactions, tune a model and get recommendations. Send the API key, or a dataset's "
    "private token, as `Authorization: Bearer KEY`."
)


class _Management(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            describe_routes(super().openapi())
        return super().openapi()


def create_app() -> ASGIApp:
    """The schema must be up to date; `recengine serve` sees to that."""
    configure_logging()
    share_one_heap()
    settings = Settings.from_environment()
    api_key = settings.resolve_api_key()
    service, keys = Service(settings), Keys(api_key)
    impressions = ImpressionLog(service)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        stopping.notice_signals()
        gc.freeze()  # or every full collection would walk all imported modules, stalling requests
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        with (
            single_threaded_blas(),
            repeating(service.memory.tidy, _TIDY_MEMORY_SECONDS),
            repeating(service.artifacts.tidy_this_machine, _TIDY_FILES_SECONDS),
            counting(),
            impressions.storing(),
        ):
            yield
        service.database.close()

    management = _Management(
        title="recengine",
        version=version("recengine"),
        description=_DESCRIPTION,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},
        redirect_slashes=False,
        separate_input_output_schemas=False,
    )
    management.state.service, management.state.keys = service, keys
    for module in (
        *(datasets, imports, jobs, webhooks, models, freshness),
        *(predictions, scenarios, experiments, registries, health),
    ):
        management.include_router(module.router)
    management.include_router(metrics.router)
    management.include_router(reference.router)
    management.state.readiness = Readiness(service)
    errors.install(management)
    recombee = RecombeeEndpoint(service, keys, impressions)
    owners: dict[str, ASGIApp] = dict.fromkeys(["", *OWN_PATHS], management)
    owners["ui"] = create_dashboard(service, api_key)

    def owner_of(scope: Scope) -> ASGIApp:
        """Recombee's routes go around FastAPI, whose routing costs as much as a recommendation."""
        first = scope["path"][1:].partition("/")[0] if scope["type"] == "http" else ""
        return owners.get(first, recombee)

    return observed(owner_of)
