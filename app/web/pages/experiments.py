"""A/B tests: starting one, and reading its rates."""

from fastapi import APIRouter, Request, Response

from app.services import models
from app.services.experiments import records
from app.services.experiments.records import NewExperiment
from app.web import forms
from app.web.inputs import Form, OpenDataset, PageNumber
from app.web.rendering import dataset_address, go_to, page

router = APIRouter()

_A_PAGE = 5
_OFFERED_GROUPS = 4
_FIELDS = forms.fields_of(NewExperiment, without=["groups"])


@router.get("/datasets/{dataset}/experiments")
def show(request: Request, session: OpenDataset, number: PageNumber = 1) -> Response:
    stored = records.list_all(session)
    return page(
        request,
        "experiments",
        experiments=stored[(number - 1) * _A_PAGE : number * _A_PAGE],
        is_running=session.config.experiment is not None,
        models=sorted(models.list_all(session), key=lambda m: (not m["active"], -m["created_at"])),
        fields=sorted(_FIELDS, key=lambda field: field.name != "id"),
        offered=_OFFERED_GROUPS,
        number=number,
        has_more=len(stored) > number * _A_PAGE,
    )


@router.post("/datasets/{dataset}/experiments")
def start(request: Request, session: OpenDataset, dataset: str, form: Form) -> Response:
    groups = [
        {"name": form.get(f"name-{n}", ""), "model": model, "weight": form.get(f"weight-{n}", 1)}
        for n in range(_OFFERED_GROUPS)
        if (model := form.get(f"model-{n}"))
    ]
    records.start(session, NewExperiment.parse(forms.values_of(_FIELDS, form) | {"groups": groups}))
    return go_to(request, dataset_address(dataset, "/experiments"))


@router.post("/datasets/{dataset}/experiments/{experiment}/stop")
def stop(request: Request, session: OpenDataset, dataset: str, experiment: str) -> Response:
    records.stop(session, experiment)
    return go_to(request, dataset_address(dataset, "/experiments"))


@router.post("/datasets/{dataset}/experiments/{experiment}/delete")
def delete(request: Request, session: OpenDataset, dataset: str, experiment: str) -> Response:
    records.remove(session, experiment)
    return go_to(request, dataset_address(dataset, "/experiments"))
