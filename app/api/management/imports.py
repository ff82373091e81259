"""Uploading files."""

from typing import Any

from fastapi import Request

from app.api.bodies import save_upload
from app.api.management.following import Job, Wait, awaited, example_job, in_session
from app.api.management.routing import CurrentService, DatasetId, answers, guarded_router
from app.services.uploads import ImportKind, ImportRequest, submit_import
from recengine.data.catalogue import CatalogueOptions

router = guarded_router("imports")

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


@router.post(
    "/datasets/{dataset}/imports",
    status_code=202,
    response_model=Job,
    responses=answers(example_job("import", {}, {"rows": 3600, "users": 300, "items": 60}), 202),
    openapi_extra=_UPLOAD,
)
async def import_file(
    service: CurrentService,
    dataset: DatasetId,
    request: Request,
    kind: ImportKind = "interactions",
    wait: Wait = 0,
) -> Any:
    """Upload CSV (also gzipped) or Parquet. Either all of the file is stored, or none of it."""
    options = {k: v for k, v in request.query_params.items() if k not in ("kind", "wait")}
    asked = ImportRequest(kind=kind, options=options)
    asked.read_options()
    await in_session(service, dataset, lambda _: None)  # refuse before a long upload
    with service.artifacts.draft() as draft:
        await save_upload(request, draft, service.settings.max_upload_bytes)
        job = await in_session(service, dataset, lambda s: submit_import(s, asked, draft))
    return await awaited(service, job, wait)
