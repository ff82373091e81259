"""What the pages' routes are given."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import Depends, Path, Query, Request
from starlette.datastructures import QueryParams

from app.api.bodies import read_body
from app.api.management.routing import CurrentService
from app.services.service import Session


def _session(service: CurrentService, dataset: str) -> Iterator[Session]:
    with service.open(dataset) as session:
        yield session


async def _form(request: Request) -> QueryParams:
    return QueryParams(await read_body(request))


OpenDataset = Annotated[Session, Depends(_session, scope="function")]
Form = Annotated[QueryParams, Depends(_form)]
PageNumber = Annotated[int, Query(alias="page", ge=1, le=10**7)]
JobId = Annotated[str, Path(pattern=r"^[^\x00]*$")]
