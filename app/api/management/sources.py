"""PostgreSQL sources."""

from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request

from app.api.management.following import Job, Wait, awaited, example_job, in_session
from app.api.management.routing import CurrentService, DatasetId, answers, body_like, guarded_router
from app.errors import ForbiddenError
from app.services import sources
from app.services.sources import Reading, SourceDefinition

router = guarded_router("sources")

_PATH = "/datasets/{dataset}/sources/{name}"
_Name = Annotated[str, Path(examples=["orders"])]


class Source(Reading):
    name: str
    url: str
    """Without its password."""
    read_up_to: str | None
    """The value of `refreshColumn` from which the next refresh reads."""


_DEFINITION = {
    "url": "postgresql://reader@db/shop",
    "table": "orders",
    "refreshColumn": "created_at",
}
_SOURCE = Source.parse(_DEFINITION | {"name": "orders", "readUpTo": None}).model_dump()


async def _require_api_key(request: Request) -> None:
    if not request.app.state.keys.has_api_key(request.scope):
        raise ForbiddenError(
            "Only the API key may set or delete a source, since the service connects to its host."
        )


_API_KEY = [Depends(_require_api_key)]


@router.put(_PATH, response_model=Source, responses=answers(_SOURCE), dependencies=_API_KEY)
def put_source(
    service: CurrentService,
    dataset: DatasetId,
    name: _Name,
    definition: Annotated[SourceDefinition, body_like(_DEFINITION | {"password": "..."})],
) -> Any:
    """Needs the API key. The connection and the query are tried, and no row is read."""
    with service.open(dataset) as session:
        sources.put(session, name, definition)
        return sources.describe(session, name)


@router.get(
    "/datasets/{dataset}/sources", response_model=list[Source], responses=answers([_SOURCE])
)
def list_sources(service: CurrentService, dataset: DatasetId) -> Any:
    with service.open(dataset) as session:
        return sources.list_all(session)


@router.get(_PATH, response_model=Source, responses=answers(_SOURCE))
def get_source(service: CurrentService, dataset: DatasetId, name: _Name) -> Any:
    with service.open(dataset) as session:
        return sources.describe(session, name)


@router.delete(_PATH, responses=answers({"name": "orders", "deleted": True}), dependencies=_API_KEY)
def delete_source(service: CurrentService, dataset: DatasetId, name: _Name) -> dict[str, Any]:
    """Needs the API key. What the source imported stays."""
    with service.open(dataset) as session:
        sources.remove(session, name)
    return {"name": name, "deleted": True}


@router.post(
    f"{_PATH}/refresh",
    status_code=202,
    response_model=Job,
    responses=answers(example_job("import", {"source": "orders"}, {"rows": 12, "stored": 12}), 202),
)
async def refresh_source(
    service: CurrentService,
    dataset: DatasetId,
    name: _Name,
    full: Annotated[bool, Query(description="Read every row, not only the new ones.")] = False,
    wait: Wait = 0,
) -> Any:
    """Import the rows that were added since the last refresh."""
    job = await in_session(service, dataset, lambda s: sources.submit_refresh(s, name, full))
    return await awaited(service, job, wait)
