"""Submitting, following and cancelling jobs."""

import asyncio
import time
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any

from fastapi import Path, Query, Request
from pydantic import ConfigDict
from starlette.concurrency import run_in_threadpool

from app.api.bodies import save_upload
from app.api.management.routing import CurrentService, DatasetId, answers, body_like, guarded_router
from app.services import jobs, submissions
from app.services.service import Service, Session
from app.services.submissions import ImportKind, ImportRequest, TrainingRequest
from recengine.data.catalogue import CatalogueOptions
from recengine.options import Options
from recengine.search.plan import Plan
from recengine.search.trials import Trial

router = guarded_router("jobs")

JobId = Annotated[str, Path(examples=["0b6c1e..."], pattern=r"^[^\x00]*$")]
Wait = Annotated[
    float,
    Query(ge=0, le=86_400, description="Answer when the job ends, or after this many seconds."),
]

_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 0.2


class Job(Options):
    model_config = ConfigDict(extra="ignore")

    id: str
    kind: jobs.JobKind
    dataset: str
    status: jobs.Status
    progress: float
    """From 0 to 1."""
    result: dict[str, Any] | None
    error: str | None
    request: dict[str, Any]
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


def _example(kind: str, request: dict[str, Any], result: dict[str, Any]) -> dict[str, Any]:
    times = dict.fromkeys(["createdAt", "startedAt", "endedAt"], "2027-01-04T09:30:00Z")
    job = {"id": "0b6c1e...", "kind": kind, "dataset": "shop", "status": "succeeded", "progress": 1}
    return job | {"result": result, "error": None, "request": request} | times


_PLAN = {"algorithms": ["als"], "strategy": "gp", "budget": {"trials": 20}, "metric": "ndcg@10"}
_RECIPE = {"algorithm": "als", "params": {"factors": 64}}
_TUNED = _example(
    "tuning", _PLAN, {"modelId": "7d41a9...", "active": True, "bestTrial": 12} | _RECIPE
)
_TRIAL = Trial(number=1, status="succeeded", metrics={"ndcg@10": 0.2}, seconds=0.4, **_RECIPE)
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


async def _awaited(service: Service, job_id: str, wait: float) -> dict[str, Any]:
    deadline, pause = time.monotonic() + wait, _FIRST_PAUSE
    while True:
        job = await run_in_threadpool(jobs.find, service, job_id)
        if job["status"] not in jobs.UNFINISHED or time.monotonic() >= deadline:
            return job
        try:
            await asyncio.sleep(min(pause, deadline - time.monotonic()))
        except asyncio.CancelledError:  # the server is stopping, and the caller still needs the id
            return job
        pause = min(pause * 1.1, _LONGEST_PAUSE)


async def _in_session(service: Service, dataset: str, work: Callable[[Session], Any]) -> Any:
    def run() -> Any:
        with service.open(dataset) as session:
            return work(session)

    return await run_in_threadpool(run)


@router.post(
    "/datasets/{dataset}/imports",
    status_code=202,
    response_model=Job,
    responses=answers(_example("import", {}, {"rows": 3600, "users": 300, "items": 60}), 202),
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
    await _in_session(service, dataset, lambda _: None)  # refuse before a long upload
    with service.artifacts.draft() as draft:
        await save_upload(request, draft, service.settings.max_upload_bytes)
        job = await _in_session(
            service, dataset, lambda s: submissions.submit_import(s, asked, draft)
        )
    return await _awaited(service, job, wait)


@router.post(
    "/datasets/{dataset}/tuning-jobs",
    status_code=202,
    response_model=Job,
    responses=answers(_TUNED, 202),
)
async def tune(
    service: CurrentService,
    dataset: DatasetId,
    plan: Annotated[Plan, body_like(_PLAN)],
    wait: Wait = 0,
) -> Any:
    """Search for the best parameters, then store a model trained with them on all the data."""
    job = await _in_session(service, dataset, lambda s: submissions.submit_tuning(s, plan))
    return await _awaited(service, job, wait)


@router.post(
    "/datasets/{dataset}/training-jobs",
    status_code=202,
    response_model=Job,
    responses=answers(_example("training", _RECIPE, {"modelId": "7d41a9...", "active": True}), 202),
)
async def train(
    service: CurrentService,
    dataset: DatasetId,
    recipe: Annotated[TrainingRequest, body_like(_RECIPE)],
    wait: Wait = 0,
) -> Any:
    """Store one model, trained with the given parameters on all the data."""
    job = await _in_session(service, dataset, lambda s: submissions.submit_training(s, recipe))
    return await _awaited(service, job, wait)


@router.get("/datasets/{dataset}/jobs", response_model=list[Job], responses=answers([_TUNED]))
def list_jobs(
    service: CurrentService,
    dataset: DatasetId,
    count: Annotated[int, Query(ge=1, le=1000)] = 100,
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
) -> Any:
    """Newest first."""
    with service.open(dataset) as session:
        return jobs.latest(session, count, offset)


@router.get("/jobs/{job}", response_model=Job, responses=answers(_TUNED))
async def get_job(service: CurrentService, job: JobId, wait: Wait = 0) -> Any:
    return await _awaited(service, job, wait)


@router.get(
    "/jobs/{job}/trials", response_model=list[Trial], responses=answers([_TRIAL.model_dump()])
)
def list_trials(service: CurrentService, job: JobId) -> Any:
    """The trials so far, with their metrics on the validation data."""
    with service.open(jobs.find(service, job)["dataset"]) as session:
        return jobs.list_trials(session.connection, job)


@router.post(
    "/jobs/{job}/cancel",
    response_model=Job,
    responses=answers(_TUNED | {"status": "cancelled", "progress": 0.4, "result": None}),
)
def cancel_job(service: CurrentService, job: JobId) -> Any:
    with service.open(jobs.find(service, job)["dataset"]) as session:
        jobs.cancel(session, job)
    return jobs.find(service, job)
