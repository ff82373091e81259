"""When a dataset is retrained and retuned without being asked."""

from datetime import datetime
from typing import Annotated, Any

from app.api.management.routing import CurrentService, DatasetId, answers, body_like, guarded_router
from app.services import freshness, jobs, policies
from app.services.policies import Policy
from recengine.options import Options

router = guarded_router("freshness")


class Outlook(Options):
    reason: str
    """Why it is due, or what it waits for."""
    due_at: datetime | None
    trigger: jobs.Trigger | None
    new_events: int
    """Added, changed or removed since the last time."""
    after_events: int | None
    """The threshold in force."""
    failures: int
    """Attempts in a row that failed or were cancelled."""


class Freshness(Policy):
    retrain: Outlook
    retune: Outlook


_WAITING = {"reason": "Nothing has changed.", "dueAt": None, "trigger": None, "newEvents": 0}
_WAITING |= {"afterEvents": 3600, "failures": 0}
_ONE: dict[str, Any] = {
    "response_model": Freshness,
    "responses": answers(Policy().model_dump() | {"retrain": _WAITING, "retune": _WAITING}),
}


@router.get("/datasets/{dataset}/freshness", **_ONE)
def get_freshness(service: CurrentService, dataset: DatasetId) -> Any:
    with service.open(dataset) as session:
        return freshness.describe(session)


@router.patch("/datasets/{dataset}/freshness", **_ONE)
def change_freshness(
    service: CurrentService,
    dataset: DatasetId,
    changes: Annotated[Policy, body_like({"retrainEveryHours": 6, "retrainAfterEvents": 50_000})],
) -> Any:
    """Change only the settings that the body names."""
    with service.open(dataset) as session:
        policies.change(session, changes.model_dump(exclude_unset=True))
        return freshness.describe(session)
