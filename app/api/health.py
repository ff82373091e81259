"""Open routes for load balancers and orchestrators."""

from fastapi import APIRouter
from fastapi.responses import RedirectResponse
from sqlalchemy import select

from app.api.management.routing import CurrentService, answers
from app.infra.tables import datasets

router = APIRouter(tags=["health"])


@router.get("/health", responses=answers({"status": "ok"}))
async def health() -> dict[str, str]:
    """The process is running."""
    return {"status": "ok"}


@router.get("/ready", responses=answers({"status": "ok", "queue": "ok"}))
def ready(service: CurrentService) -> dict[str, str]:
    """The database answers. Without the queue, serving goes on and new jobs wait."""
    with service.database.connect() as connection:
        connection.execute(select(datasets.c.key).limit(1)).all()
    return {"status": "ok", "queue": "ok" if service.queue.is_reachable() else "unreachable"}


@router.get("/", include_in_schema=False)
async def home() -> RedirectResponse:
    return RedirectResponse("ui")
