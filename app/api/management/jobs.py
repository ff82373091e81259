"""Submitting, following and cancelling jobs."""

from typing import Annotated, Any

from fastapi import Path

from app.api.management.following import Job, Wait, awaited, example_job, in_session
from app.api.management.models import PROMOTION
from app.api.management.routing import (
    CurrentService,
    DatasetId,
    PageOffset,
    PageSize,
    answers,
    body_like,
    guarded_router,
)
from app.services import jobs, submissions
from app.services.submissions import TrainingRequest, TuningRequest
from recengine.search.trials import Trial

router = guarded_router("jobs")

JobId = Annotated[str, Path(examples=["0b6c1e..."], pattern=r"^[^\x00]*$")]
_PLAN = {"algorithms": ["als"], "strategy": "gp", "budget": {"trials": 20}, "metric": "ndcg@10"}
_RECIPE = {"algorithm": "als", "params": {"factors": 64}}
_STORED = {"modelId": "7d41a9...", "active": True, "promotion": PROMOTION} | _RECIPE
_TUNED = example_job("tuning", _PLAN, _STORED | {"bestTrial": 12})
_TRIAL = Trial(number=1, status="succeeded", metrics={"ndcg@10": 0.2}, seconds=0.4, **_RECIPE)


@router.post(
    "/datasets/{dataset}/tuning-jobs",
    status_code=202,
    response_model=Job,
    responses=answers(_TUNED, 202),
)
async def tune(
    service: CurrentService,
    dataset: DatasetId,
    plan: Annotated[TuningRequest, body_like(_PLAN)],
    wait: Wait = 0,
) -> Any:
    """Search for the best parameters, then store a model trained with them on all the data.

    By default it goes live if it is not worse than the active one. `result.promotion` says why.
    """
    job = await in_session(service, dataset, lambda s: submissions.submit_tuning(s, plan))
    return await awaited(service, job, wait)


@router.post(
    "/datasets/{dataset}/training-jobs",
    status_code=202,
    response_model=Job,
    responses=answers(example_job("training", _RECIPE, _STORED), 202),
)
async def train(
    service: CurrentService,
    dataset: DatasetId,
    recipe: Annotated[TrainingRequest, body_like(_RECIPE)],
    wait: Wait = 0,
) -> Any:
    """Store one model, trained with the given parameters on all the data."""
    job = await in_session(service, dataset, lambda s: submissions.submit_training(s, recipe))
    return await awaited(service, job, wait)


@router.get("/datasets/{dataset}/jobs", response_model=list[Job], responses=answers([_TUNED]))
def list_jobs(
    service: CurrentService,
    dataset: DatasetId,
    count: PageSize = 100,
    offset: PageOffset = 0,
) -> Any:
    """Newest first."""
    with service.open(dataset) as session:
        return jobs.latest(session, count, offset)


@router.get("/jobs/{job}", response_model=Job, responses=answers(_TUNED))
async def get_job(service: CurrentService, job: JobId, wait: Wait = 0) -> Any:
    return await awaited(service, job, wait)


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
