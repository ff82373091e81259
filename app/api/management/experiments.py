"""A/B tests."""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import Path

from app.api.management.routing import CurrentService, DatasetId, answers, body_like, guarded_router
from app.services.experiments import records
from app.services.experiments.design import Kinds, StoredGroup
from app.services.experiments.rates import Rate
from app.services.experiments.records import NewExperiment
from recengine.options import Options

router = guarded_router("experiments")

ExperimentId = Annotated[str, Path(examples=["spring"])]


class GroupResult(StoredGroup):
    users: int
    lists: int
    click_rate: Rate
    """The share of its lists that were clicked, with a 95% interval over users."""
    conversion_rate: Rate


class Experiment(Options):
    id: str
    status: Literal["running", "stopped"]
    scenario: str | None
    click_on: Kinds
    convert_on: Kinds
    groups: list[GroupResult]
    started_at: datetime
    stopped_at: datetime | None


_NEW = {"id": "spring", "groups": [{"name": "control"}, {"name": "new", "model": "7d41a9..."}]}
_RATE = Rate(lists=412, users=301, value=0.103, interval=(0.091, 0.116)).model_dump()
_GROUP = {"name": "control", "model": "5be802...", "algorithm": "als", "weight": 1, "users": 950}
_EXPERIMENT = {"id": "spring", "status": "running", "scenario": None} | {
    "clickOn": ["detailView"],
    "convertOn": ["purchase"],
    "groups": [_GROUP | {"lists": 4000, "clickRate": _RATE, "conversionRate": _RATE}],
    "startedAt": "2027-01-04T09:30:00Z",
    "stoppedAt": None,
}
_ONE: dict[str, Any] = {"response_model": Experiment, "responses": answers(_EXPERIMENT)}
_ALL = "/datasets/{dataset}/experiments"
_PATH = f"{_ALL}/{{experiment}}"


@router.post(_ALL, status_code=201, response_model=Experiment, responses=answers(_EXPERIMENT, 201))
def start_experiment(
    service: CurrentService, dataset: DatasetId, new: Annotated[NewExperiment, body_like(_NEW)]
) -> Any:
    """Split users between models, from the next request on. A dataset runs one at a time."""
    with service.open(dataset) as session:
        records.start(session, new)
        return records.describe(session, new.id)


@router.get(_ALL, response_model=list[Experiment], responses=answers([_EXPERIMENT]))
def list_experiments(service: CurrentService, dataset: DatasetId) -> Any:
    """Newest first."""
    with service.open(dataset) as session:
        return records.list_all(session)


@router.get(_PATH, **_ONE)
def get_experiment(service: CurrentService, dataset: DatasetId, experiment: ExperimentId) -> Any:
    with service.open(dataset) as session:
        return records.describe(session, experiment)


@router.post(f"{_PATH}/stop", **_ONE)
def stop_experiment(service: CurrentService, dataset: DatasetId, experiment: ExperimentId) -> Any:
    """The active model answers everyone again, and later events do not count."""
    with service.open(dataset) as session:
        records.stop(session, experiment)
        return records.describe(session, experiment)


@router.delete(_PATH, responses=answers({"id": "spring", "deleted": True}))
def delete_experiment(
    service: CurrentService, dataset: DatasetId, experiment: ExperimentId
) -> dict[str, Any]:
    """It must have been stopped."""
    with service.open(dataset) as session:
        records.remove(session, experiment)
    return {"id": experiment, "deleted": True}
