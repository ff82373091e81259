"""Dropping a file, checking how it is read, importing it, and undoing that."""

from functools import cache

from fastapi import APIRouter, Request, Response
from pydantic.alias_generators import to_camel
from starlette.datastructures import QueryParams

from app.api.bodies import save_upload
from app.api.management.following import in_session
from app.api.management.routing import CurrentService
from app.services import held_uploads, import_records, jobs, undoing, uploads
from app.services.uploads import ImportKind, ImportRequest
from app.web import forms
from app.web.inputs import Form, JobId, OpenDataset, PageNumber
from app.web.rendering import dataset_address, go_to, page
from recengine.data.read_options import EVENT_OPTIONS
from recengine.errors import InvalidInputError

router = APIRouter()

NO_COLUMN = "(none)"
"""An empty field leaves the choice to the reader, so this stands for the option's empty name."""

_A_PAGE = 10
# The role that each option gives a column.
_ROLES = {
    "interactions": {
        f"{role}Column": role for role in ("user", "item", "value", "timestamp", "type", "session")
    },
    "items": {"itemColumn": "key"},
    "users": {"userColumn": "key"},
}


@cache
def _fields_for(kind: ImportKind) -> list[forms.Field]:
    options = type(ImportRequest(kind=kind).read_options())
    if kind == "interactions":
        return forms.fields_of(options)
    unused = {*map(to_camel, EVENT_OPTIONS), *_ROLES["interactions"]} - _ROLES[kind].keys()
    return forms.fields_of(options, without=unused)


def _asked(form: QueryParams) -> ImportRequest:
    """Its options stay text, as they are in the API's query."""
    asked = ImportRequest.parse({name: form[name] for name in ("kind", "name") if form.get(name)})
    texts = {field.name: form.get(field.name) for field in _fields_for(asked.kind)}
    options = {name: "" if text == NO_COLUMN else text for name, text in texts.items() if text}
    return asked.model_copy(update={"options": options})


@router.get("/datasets/{dataset}/imports")
def show(
    request: Request,
    session: OpenDataset,
    kind: ImportKind = "interactions",
    number: PageNumber = 1,
) -> Response:
    records = import_records.latest(session, _A_PAGE + 1, (number - 1) * _A_PAGE)
    latest = [job for job in jobs.latest(session, 5, 0) if job["kind"] in ("import", "undo")]
    return page(
        request,
        "imports",
        records=records[:_A_PAGE],
        others=[job for job in latest if job["status"] in (*jobs.UNFINISHED, "failed")],
        kind=kind,
        limit=session.service.settings.max_upload_bytes,
        number=number,
        has_more=len(records) > _A_PAGE,
    )


@router.post("/datasets/{dataset}/uploads")
async def upload(
    request: Request, service: CurrentService, dataset: str, kind: ImportKind, name: str = ""
) -> Response:
    await in_session(service, dataset, lambda _: None)  # refuse before a long upload
    with service.artifacts.draft() as draft:
        await save_upload(request, draft, service.settings.max_upload_bytes)
        kept = await in_session(service, dataset, lambda session: held_uploads.keep(session, draft))
    return go_to(request, dataset_address(dataset, f"/uploads/{kept}", kind=kind, name=name))


@router.get("/datasets/{dataset}/uploads/{upload}")
def preview(request: Request, session: OpenDataset, upload: str) -> Response:
    path, asked = held_uploads.find(session, upload), _asked(request.query_params)
    try:
        seen = uploads.preview(session, asked, path)
    except InvalidInputError as error:
        seen = {"question": {"message": str(error), "option": None, "choices": []}}
    return page(
        request,
        "preview",
        asked=asked,
        seen=seen,
        size=path.stat().st_size,
        fields=_fields_for(asked.kind),
        values=request.query_params,
        no_column=NO_COLUMN,
        column_options=_ROLES[asked.kind],
    )


@router.post("/datasets/{dataset}/uploads/{upload}")
def submit(request: Request, session: OpenDataset, upload: str, form: Form) -> Response:
    asked = _asked(form)
    asked.read_options()
    job = uploads.submit_import(session, asked, held_uploads.find(session, upload))
    held_uploads.discard(session, upload)
    return go_to(request, f"/ui/jobs/{job}")


@router.post("/datasets/{dataset}/uploads/{upload}/discard")
def discard(request: Request, session: OpenDataset, dataset: str, upload: str) -> Response:
    held_uploads.discard(session, upload)
    return go_to(request, dataset_address(dataset, "/imports"))


@router.post("/datasets/{dataset}/imports/{job}/undo")
def undo(request: Request, session: OpenDataset, job: JobId) -> Response:
    return go_to(request, f"/ui/jobs/{undoing.submit_undo(session, job)}")
