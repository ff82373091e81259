"""What the routes that start a job share: its description, and waiting for it."""

import asyncio
import time
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any

from fastapi import Query
from pydantic import ConfigDict
from starlette.concurrency import run_in_threadpool

from app.api.stopping import STOPPING
from app.services import jobs
from app.services.service import Service, Session
from app.services.serving import handover
from recengine.options import Options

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
    trigger: jobs.Trigger | None
    """Why the service submitted it by itself, if it did."""
    progress: float
    """From 0 to 1."""
    activity: dict[str, Any] | None
    """While it runs: its `stage`, and for a search its `budget`, `trials` so far and the `best`."""
    workers: int
    """How many are at work on it."""
    seconds_spent: float
    seconds_left: float | None
    """An estimate, while it runs."""
    result: dict[str, Any] | None
    error: str | None
    request: dict[str, Any]
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


def example_job(kind: str, request: dict[str, Any], result: dict[str, Any]) -> dict[str, Any]:
    times = dict.fromkeys(["createdAt", "startedAt", "endedAt"], "2027-01-04T09:30:00Z")
    job = {"id": "0b6c1e...", "kind": kind, "dataset": "shop", "status": "succeeded", "progress": 1}
    job |= {
        "trigger": None,
        "activity": None,
        "workers": 0,
        "secondsSpent": 4.2,
        "secondsLeft": None,
    }
    return job | {"result": result, "error": None, "request": request} | times


async def awaited(service: Service, job_id: str, wait: float) -> dict[str, Any]:
    deadline, pause = time.monotonic() + wait, _FIRST_PAUSE
    while True:
        job = await run_in_threadpool(jobs.find, service, job_id)
        if (job["result"] or {}).get("active"):
            await run_in_threadpool(handover.catch_up, service, job["dataset"])
        if job["status"] not in jobs.UNFINISHED or time.monotonic() >= deadline:
            return job
        await asyncio.sleep(min(pause, deadline - time.monotonic()))
        if STOPPING.is_set():  # the caller still needs the id, and can ask another process
            return job
        pause = min(pause * 1.1, _LONGEST_PAUSE)


async def in_session(service: Service, dataset: str, work: Callable[[Session], Any]) -> Any:
    def run() -> Any:
        with service.open(dataset) as session:
            return work(session)

    return await run_in_threadpool(run)
