"""Scenarios: the filter, booster, logic and model that are stored for a placement."""

from typing import Any

from sqlalchemy import delete, insert

from app.errors import NotFoundError
from app.infra.tables import scenarios
from app.services import entities, models
from app.services.service import Session
from app.services.serving.options import Endpoint, Logic
from recengine import reql
from recengine.data.properties import Properties
from recengine.data.vocabulary import Vocabulary
from recengine.errors import InvalidInputError
from recengine.options import Options

MAX_SCENARIOS = 1000


class Scenario(Options):
    endpoint: Endpoint = "items-to-user"
    filter: str | None = None
    """Applies together with a request's own filter."""
    booster: str | None = None
    """Multiplies a request's own booster."""
    logic: Logic | None = None
    model: str | None = None
    """Without it, the active model answers."""


def list_all(session: Session) -> list[dict[str, Any]]:
    return [describe(session, name) for name in sorted(session.config.scenarios)]


def describe(session: Session, name: str) -> dict[str, Any]:
    if name not in session.config.scenarios:
        raise NotFoundError(f"There is no scenario {name!r}.")
    return {"id": name} | session.config.scenarios[name]


def store(session: Session, name: str, scenario: Scenario) -> None:
    entities.check_id("The scenario", name)
    with session.writing():
        _check(session, scenario)
        if name in session.config.scenarios:
            remove(session, name)
        if len(session.config.scenarios) >= MAX_SCENARIOS:
            raise InvalidInputError(f"A dataset may have {MAX_SCENARIOS:,} scenarios. Delete one.")
        definition = scenario.model_dump(exclude_none=True)
        session.execute(
            insert(scenarios).values(dataset=session.key, id=name, definition=definition)
        )
        session.update(embedded_revision=0)  # its model may not have seen the latest images
        session.mark_changed("config")


def remove(session: Session, name: str) -> None:
    with session.writing():
        describe(session, name)
        session.execute(delete(scenarios).filter_by(dataset=session.key, id=name))
        session.mark_changed("config")


def _check(session: Session, scenario: Scenario) -> None:
    if scenario.model is not None:
        if scenario.endpoint == "users-to-user":
            raise InvalidInputError("model does not apply to users-to-user. Remove it.")
        models.find(session, scenario.model)
    items, users = (
        reql.Table(f"{entity}Id", Vocabulary([]), Properties.from_rows(types, []))
        for entity, types in session.config.types.items()
    )
    ranked, context = (
        items if scenario.endpoint.startswith("items") else users,
        reql.Context(items, users),
    )
    if scenario.filter:
        reql.parse(scenario.filter).mask(ranked, context)
    if scenario.booster:
        reql.parse(scenario.booster).weights(ranked, context)
