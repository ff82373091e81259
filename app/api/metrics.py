"""Prometheus figures."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from fastapi import Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily

from app.api.management.routing import CurrentService, guarded_router
from app.errors import UnavailableError
from app.infra import metrics
from app.services import gauges

router = guarded_router("health", prefix="")

_EXAMPLE = 'recengine_model_age_seconds{dataset="shop"} 5400.0\n'


class _Figures(NamedTuple):
    found: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.found


@router.get(
    "/metrics",
    response_class=PlainTextResponse,
    responses={200: {"content": {"text/plain": {"example": _EXAMPLE}}}},
)
def get_metrics(service: CurrentService, request: Request) -> PlainTextResponse:
    """Needs the API key. While the database is down, only the figures read from it are missing."""
    checks = request.app.state.readiness.check()
    up = GaugeMetricFamily("recengine_dependency_up", "As in /ready.", labels=["dependency"])
    for name, answers in checks.items():
        up.add_metric([name], answers)
    found = [up, *metrics.counted()]
    with suppress(UnavailableError):
        found += gauges.read(service) if checks["database"] else []
    return PlainTextResponse(generate_latest(_Figures(found)), media_type=CONTENT_TYPE_PLAIN_0_0_4)
