"""Open routes for load balancers and orchestrators."""

from typing import Any, Literal, TypeAlias

from fastapi import APIRouter, Request
from fastapi.responses import RedirectResponse

from app.api.management.routing import UNAVAILABLE, answers
from app.api.stopping import STOPPING
from app.errors import UnavailableError
from recengine.options import Options

router = APIRouter(tags=["health"])

_State: TypeAlias = Literal["ok", "unreachable"]


class Ready(Options):
    status: Literal["ok", "degraded"]
    database: _State
    artifacts: _State
    """Without them, loaded models go on serving, but no other loads and no file is stored."""
    queue: _State
    workers: _State
    """Without these or the queue, new jobs wait."""


@router.get("/health", responses=answers({"status": "ok"}))
async def health() -> dict[str, str]:
    """The process is running."""
    return {"status": "ok"}


@router.get(
    "/ready",
    response_model=Ready,
    responses=answers(dict.fromkeys(Ready.model_fields, "ok")) | UNAVAILABLE,
)
def ready(request: Request) -> Any:
    """Send requests here: the database answers, and the process has not been asked to stop."""
    if STOPPING.is_set():
        raise UnavailableError("This process is stopping. Ask another.")
    checks = request.app.state.readiness.check()
    if not checks["database"]:
        raise UnavailableError("The database is not available. Try again shortly.")
    states = {name: "ok" if is_up else "unreachable" for name, is_up in checks.items()}
    return states | {"status": "ok" if all(checks.values()) else "degraded"}


@router.get("/", include_in_schema=False)
async def home() -> RedirectResponse:
    return RedirectResponse("ui")
