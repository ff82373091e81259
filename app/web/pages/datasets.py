"""The list of datasets, and creating one."""

from contextlib import suppress

from fastapi import APIRouter, Request, Response

from app.api.management.routing import CurrentService
from app.services import datasets, models, statistics
from app.services.config import DatasetSettings
from app.services.service import NoDatasetError
from app.web.inputs import Form, PageNumber
from app.web.rendering import dataset_address, go_to, page

router = APIRouter()

_A_PAGE = 12


@router.get("")
@router.get("/")
def show(request: Request, service: CurrentService, number: PageNumber = 1) -> Response:
    ids, cards = datasets.list_ids(service)[(number - 1) * _A_PAGE :], []
    shown = ids[:_A_PAGE]
    for dataset in shown:
        with suppress(NoDatasetError), service.open(dataset) as session:
            active = session.config.active_model
            figures = statistics.current(session, statistics.EVENTS_AT_ONCE // len(shown))
            cards.append((dataset, figures, active and models.find(session, active)))
    return page(request, "datasets", cards=cards, number=number, has_more=len(ids) > _A_PAGE)


@router.post("/datasets")
def create(request: Request, service: CurrentService, form: Form) -> Response:
    dataset = form.get("dataset", "").strip()
    datasets.register(service, dataset, DatasetSettings())
    return go_to(request, dataset_address(dataset))
