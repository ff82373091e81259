"""Scenarios."""

from typing import Annotated, Any

from fastapi import Path

from app.api.management.routing import CurrentService, DatasetId, answers, body_like, guarded_router
from app.services import scenarios
from app.services.scenarios import Scenario

router = guarded_router("scenarios")

ScenarioId = Annotated[str, Path(examples=["homepage"])]


class StoredScenario(Scenario):
    id: str


_RULES = {"filter": "'in_stock'", "booster": "if 'on_sale' then 1.5 else 1"}
_SCENARIO = {"id": "homepage", "endpoint": "items-to-user"} | _RULES
_ONE: dict[str, Any] = {"response_model": StoredScenario, "responses": answers(_SCENARIO)}
_PATH = "/datasets/{dataset}/scenarios/{scenario}"


@router.get(
    "/datasets/{dataset}/scenarios",
    response_model=list[StoredScenario],
    responses=answers([_SCENARIO]),
)
def list_scenarios(service: CurrentService, dataset: DatasetId) -> Any:
    with service.open(dataset) as session:
        return scenarios.list_all(session)


@router.put(_PATH, **_ONE)
def store_scenario(
    service: CurrentService,
    dataset: DatasetId,
    scenario: ScenarioId,
    definition: Annotated[Scenario, body_like(_RULES)],
) -> Any:
    """Create or replace the rules for requests that name this scenario."""
    with service.open(dataset) as session:
        scenarios.store(session, scenario, definition)
        return scenarios.describe(session, scenario)


@router.get(_PATH, **_ONE)
def get_scenario(service: CurrentService, dataset: DatasetId, scenario: ScenarioId) -> Any:
    with service.open(dataset) as session:
        return scenarios.describe(session, scenario)


@router.delete(_PATH, responses=answers({"id": "homepage", "deleted": True}))
def delete_scenario(
    service: CurrentService, dataset: DatasetId, scenario: ScenarioId
) -> dict[str, Any]:
    with service.open(dataset) as session:
        scenarios.remove(session, scenario)
    return {"id": scenario, "deleted": True}
