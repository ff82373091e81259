"""Previewing, uploading, listing and undoing imports."""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Query, Request

from app.api.bodies import save_upload
from app.api.management import exports, sources
from app.api.management.following import Job, Wait, awaited, example_job, in_session
from app.api.management.routing import (
    CurrentService,
    DatasetId,
    PageOffset,
    PageSize,
    answers,
    guarded_router,
)
from app.services import import_records, jobs, undoing, uploads
from app.services.uploads import ImportKind, ImportRequest
from recengine.data.catalogue import CatalogueOptions
from recengine.options import Options

_imports = guarded_router("imports")

_FILE = {"type": "string", "contentMediaType": "application/octet-stream"}
_UPLOAD = {
    "parameters": [
        {"name": name, "in": "query", "schema": {"type": "string"}}
        | {"description": field.get("description", "")}
        for name, field in CatalogueOptions.model_json_schema()["properties"].items()
    ],
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _FILE}}},
            "text/csv": {"schema": {"type": "string"}, "example": "user_id,item_id\nann,tea\n"},
            "application/octet-stream": {"schema": _FILE},
        },
    },
}
_REPORT = {"rows": 3600, "merged": 0, "skipped": [], "stored": 3600, "users": 300, "items": 60}
_PREVIEW = {
    "kind": "interactions",
    "columns": [{"name": "user_id", "role": "user"}, {"name": "item_id", "role": "item"}],
    "rows": [{"user": "ann", "item": "tea", "kind": "detailView", "value": 1, "timestamp": None}],
    "question": None,
}
_RECORD = {"id": "0b6c1e...", "kind": "interactions", "name": "orders.csv", "source": None}


class Import(Options):
    id: str
    """That of its job."""
    kind: ImportKind
    name: str | None
    source: str | None
    """The database source that it was read from."""
    status: Literal["stored", "undoing", "undone"]
    undoable: bool
    created_at: datetime
    report: dict[str, Any]


def _asked(request: Request, **fields: Any) -> ImportRequest:
    """Whatever can be refused is refused before a long upload."""
    options = {k: v for k, v in request.query_params.items() if k not in (*fields, "wait")}
    asked = ImportRequest.parse(fields | {"options": options})
    asked.read_options()
    return asked


@_imports.post(
    "/datasets/{dataset}/imports",
    status_code=202,
    response_model=Job,
    responses=answers(example_job("import", {}, _REPORT), 202),
    openapi_extra=_UPLOAD,
)
async def import_file(
    service: CurrentService,
    dataset: DatasetId,
    request: Request,
    kind: ImportKind = "interactions",
    name: Annotated[str | None, Query(description="A label for the list of imports.")] = None,
    wait: Wait = 0,
) -> Any:
    """Upload CSV, JSON, Parquet or xlsx. Either all of the file is stored, or none of it."""
    asked = _asked(request, kind=kind, name=name)
    await in_session(service, dataset, jobs.require_room)
    with service.artifacts.draft() as draft:
        await save_upload(request, draft, service.settings.max_upload_bytes)
        job = await in_session(service, dataset, lambda s: uploads.submit_import(s, asked, draft))
    return await awaited(service, job, wait)


@_imports.post(
    "/datasets/{dataset}/imports/preview", responses=answers(_PREVIEW), openapi_extra=_UPLOAD
)
async def preview_file(
    service: CurrentService, dataset: DatasetId, request: Request, kind: ImportKind = "interactions"
) -> Any:
    """Show how the start of a file would be read, or what is unclear about it. Stores nothing."""
    asked = _asked(request, kind=kind)
    await in_session(service, dataset, lambda _: None)
    with service.artifacts.draft() as draft:
        await save_upload(request, draft, service.settings.max_upload_bytes)
        return await in_session(service, dataset, lambda s: uploads.preview(s, asked, draft))


@_imports.get(
    "/datasets/{dataset}/imports",
    response_model=list[Import],
    responses=answers(
        [
            _RECORD
            | {"status": "stored", "undoable": True}
            | {"createdAt": "2027-01-04T09:30:00Z", "report": _REPORT}
        ]
    ),
)
def list_imports(
    service: CurrentService,
    dataset: DatasetId,
    count: PageSize = 100,
    offset: PageOffset = 0,
) -> Any:
    """Those that succeeded, newest first."""
    with service.open(dataset) as session:
        return import_records.latest(session, count, offset)


@_imports.post(
    "/datasets/{dataset}/imports/{importId}/undo",
    status_code=202,
    response_model=Job,
    responses=answers(
        example_job("undo", {"import": "5d41aa..."}, {"removed": {"interactions": 3600}}), 202
    ),
)
async def undo_import(
    service: CurrentService,
    dataset: DatasetId,
    import_id: Annotated[str, Path(alias="importId", examples=["5d41aa..."])],
    wait: Wait = 0,
) -> Any:
    """Take an import back. What another import or a live write also holds stays."""
    job = await in_session(service, dataset, lambda s: undoing.submit_undo(s, import_id))
    return await awaited(service, job, wait)


router = APIRouter()
for part in (_imports, sources.router, exports.router):
    router.include_router(part)
