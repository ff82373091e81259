"""PostgreSQL tables and queries to import from."""

from fastapi import APIRouter, Request, Response

from app.services import sources
from app.services.sources import SourceDefinition
from app.web import forms
from app.web.inputs import Form, OpenDataset
from app.web.rendering import dataset_address, go_to, page

router = APIRouter()

_FIELDS = forms.fields_of(SourceDefinition)


@router.get("/datasets/{dataset}/sources")
def show(request: Request, session: OpenDataset) -> Response:
    fields = {field.name: field for field in _FIELDS}
    return page(request, "sources", sources=sources.list_all(session), fields=fields)


@router.post("/datasets/{dataset}/sources")
def add(request: Request, session: OpenDataset, dataset: str, form: Form) -> Response:
    definition = SourceDefinition.parse(forms.values_of(_FIELDS, form))
    sources.put(session, form.get("source", "").strip(), definition)
    return go_to(request, dataset_address(dataset, "/sources"))


@router.post("/datasets/{dataset}/sources/{source}/refresh")
def refresh(request: Request, session: OpenDataset, source: str, full: bool = False) -> Response:
    return go_to(request, f"/ui/jobs/{sources.submit_refresh(session, source, full)}")


@router.post("/datasets/{dataset}/sources/{source}/delete")
def delete(request: Request, session: OpenDataset, dataset: str, source: str) -> Response:
    sources.remove(session, source)
    return go_to(request, dataset_address(dataset, "/sources"))
