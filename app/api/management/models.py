"""Stored models."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import Path
from pydantic import ConfigDict

from app.api.management.routing import CurrentService, DatasetId, answers, guarded_router
from app.services import models
from app.services.serving import handover
from recengine.options import Options

router = guarded_router("models")

ModelId = Annotated[str, Path(examples=["7d41a9..."])]


class StoredModel(Options):
    model_config = ConfigDict(extra="ignore")

    id: str
    algorithm: str
    params: dict[str, Any]
    metrics: dict[str, float]
    """On its job's test data. A training job measures nothing unless it is asked to."""
    evaluation: dict[str, Any] | None
    """The metrics' `intervals`, its `comparisons` with other recipes, and figures for `segments`."""
    promotion: dict[str, Any] | None
    """Whether its job made it active, and why."""
    active: bool
    job: str
    created_at: datetime


PROMOTION = {"policy": "if-not-worse", "promoted": True, "code": "first", "belowFloor": False} | {
    "reason": "It went live, because it is the dataset's first model.",
    "previousModel": None,
}
_MODEL = {"id": "7d41a9...", "algorithm": "als", "params": {"factors": 64}, "active": True} | {
    "metrics": {"ndcg@10": 0.2},
    "evaluation": {"metric": "ndcg@10", "users": 800, "intervals": {"ndcg@10": [0.18, 0.22]}},
    "promotion": PROMOTION,
    "job": "0b6c1e...",
    "createdAt": "2027-01-04T09:30:00Z",
}
_ONE: dict[str, Any] = {"response_model": StoredModel, "responses": answers(_MODEL)}


@router.get(
    "/datasets/{dataset}/models", response_model=list[StoredModel], responses=answers([_MODEL])
)
def list_models(service: CurrentService, dataset: DatasetId) -> Any:
    """Oldest first."""
    with service.open(dataset) as session:
        return models.list_all(session)


@router.get("/datasets/{dataset}/models/{model}", **_ONE)
def get_model(service: CurrentService, dataset: DatasetId, model: ModelId) -> Any:
    with service.open(dataset) as session:
        return models.describe(session, models.find(session, model))


@router.delete(
    "/datasets/{dataset}/models/{model}", responses=answers({"id": "7d41a9...", "deleted": True})
)
def delete_model(service: CurrentService, dataset: DatasetId, model: ModelId) -> dict[str, Any]:
    """A model that is active, or that a scenario or a running experiment names, cannot be deleted."""
    with service.open(dataset) as session:
        models.remove(session, model)
    return {"id": model, "deleted": True}


@router.post("/datasets/{dataset}/models/{model}/promote", **_ONE)
def promote_model(service: CurrentService, dataset: DatasetId, model: ModelId) -> Any:
    """Answer with this model. In each process, the one before answers until it is loaded."""
    with service.open(dataset) as session:
        models.promote(session, model)
    handover.catch_up(service, dataset)
    return get_model(service, dataset, model)


@router.post("/datasets/{dataset}/rollback", **_ONE)
def roll_back(service: CurrentService, dataset: DatasetId) -> Any:
    """Undo the latest promotion."""
    with service.open(dataset) as session:
        model = models.roll_back(session)
    handover.catch_up(service, dataset)
    return get_model(service, dataset, model)
