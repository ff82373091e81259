"""Getting data out again."""

from fastapi import APIRouter, Request, Response

from app.api.management import exports
from app.services import list_exports, models
from app.services.list_exports import ListsRequest
from app.web import forms
from app.web.inputs import Form, OpenDataset
from app.web.rendering import go_to, page

router = APIRouter()

_FIELDS = forms.fields_of(ListsRequest)

# The files are the API's own, reached with a session instead of a key.
router.get("/datasets/{dataset}/exports/{part}")(exports.export_rows)
router.get("/datasets/{dataset}/models/{model}/vectors")(exports.export_vectors)
router.get("/jobs/{job}/trials")(exports.export_trials)
router.get("/jobs/{job}/file")(exports.get_file)


@router.get("/datasets/{dataset}/exports")
def show(request: Request, session: OpenDataset) -> Response:
    active = session.config.active_model
    fields = [field for field in _FIELDS if field.name != "model"]
    return page(request, "exports", fields=fields, model=active and models.find(session, active))


@router.post("/datasets/{dataset}/exports")
def submit(request: Request, session: OpenDataset, form: Form) -> Response:
    job = list_exports.submit(session, ListsRequest.parse(forms.values_of(_FIELDS, form)))
    return go_to(request, f"/ui/jobs/{job}")
