"""Comparing models, and choosing which of them answers."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from app.services import models
from app.services.serving import handover
from app.web.inputs import OpenDataset, PageNumber
from app.web.rendering import dataset_address, go_to, page

router = APIRouter()

_A_PAGE = 10
_COMPARED_AT_FIRST = 3


@router.get("/datasets/{dataset}/models")
def show(
    request: Request,
    session: OpenDataset,
    compare: Annotated[list[str] | None, Query()] = None,
    number: PageNumber = 1,
) -> Response:
    """Unless some are chosen, the active model is compared with the latest."""
    stored = models.list_all(session)[::-1]
    by_interest = sorted(stored, key=lambda model: not model["active"])
    compared = [model for model in by_interest if model["id"] in (compare or ())]
    compared = compared or by_interest[:_COMPARED_AT_FIRST]
    earlier = session.config.promotions[-2:-1]
    return page(
        request,
        "models",
        models=stored[(number - 1) * _A_PAGE : number * _A_PAGE],
        compared=compared,
        metrics=list(dict.fromkeys(name for model in compared for name in model["metrics"])),
        previous=next((model for model in stored if model["id"] in earlier), None),
        has_experiment=session.config.experiment is not None,
        number=number,
        has_more=len(stored) > number * _A_PAGE,
    )


@router.post("/datasets/{dataset}/models/{model}/promote")
def promote(request: Request, session: OpenDataset, dataset: str, model: str) -> Response:
    models.promote(session, model)
    handover.catch_up(session.service, dataset)
    return go_to(request, dataset_address(dataset, "/models"))


@router.post("/datasets/{dataset}/models/{model}/delete")
def delete(request: Request, session: OpenDataset, dataset: str, model: str) -> Response:
    models.remove(session, model)
    return go_to(request, dataset_address(dataset, "/models"))


@router.post("/datasets/{dataset}/rollback")
def roll_back(request: Request, session: OpenDataset, dataset: str) -> Response:
    models.roll_back(session)
    handover.catch_up(session.service, dataset)
    return go_to(request, dataset_address(dataset, "/models"))
