"""A dataset's settings, and deleting it."""

from fastapi import APIRouter, Request, Response

from app.services import datasets
from app.services.config import DatasetSettings
from app.web import forms
from app.web.inputs import Form, OpenDataset
from app.web.rendering import dataset_address, go_to, page
from recengine.errors import InvalidInputError

router = APIRouter()

_FIELDS = forms.fields_of(DatasetSettings)


@router.get("/datasets/{dataset}/settings")
def show(request: Request, session: OpenDataset) -> Response:
    values = forms.filled(session.config.settings.model_dump())
    return page(request, "settings", fields=_FIELDS, values=values)


@router.post("/datasets/{dataset}/settings")
def change(request: Request, session: OpenDataset, dataset: str, form: Form) -> Response:
    changed = DatasetSettings.parse(forms.values_of(_FIELDS, form))
    datasets.change_settings(session, changed.model_dump())
    return go_to(request, dataset_address(dataset, "/settings"))


@router.post("/datasets/{dataset}/delete")
def delete(request: Request, session: OpenDataset, dataset: str, form: Form) -> Response:
    if form.get("confirmation", "").strip() != dataset:
        raise InvalidInputError(f"Type {dataset} to confirm that it is to be deleted.")
    datasets.delete(session)
    return go_to(request, "/ui")
