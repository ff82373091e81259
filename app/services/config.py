"""The small, rarely changed part of a dataset, which every process keeps in memory."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from sqlalchemy import Connection, select

from app.infra.tables import datasets, experiments, models, properties, scenarios
from app.services.experiments.design import Running
from recengine.data.feedback import Feedback
from recengine.data.properties import PropertyType
from recengine.data.property_names import Entity


class DatasetSettings(Feedback):
    exclude_seen: bool = True
    """Leave out the items that a user has interacted with, unless a request says otherwise."""
    public_merge_users: bool = False
    """Let the public token merge users."""
    public_user_properties: bool = False
    """Let ReQL sent with the public token read any user's properties, through `context_user`."""

    @cached_property
    def feedback(self) -> Feedback:
        return Feedback(**{name: getattr(self, name) for name in Feedback.model_fields})


@dataclass(frozen=True)
class Config:
    revision: int
    private_token: str
    public_token: str
    settings: DatasetSettings
    promotions: list[str]
    model_ids: set[str]
    types: dict[Entity, dict[str, PropertyType]]
    scenarios: dict[str, dict[str, Any]]
    experiment: Running | None

    @property
    def active_model(self) -> str | None:
        return self.promotions[-1] if self.promotions else None

    @property
    def models_in_use(self) -> set[str]:
        named = (scenario.get("model") for scenario in self.scenarios.values())
        tested = self.experiment.models if self.experiment else ()
        return {model for model in (self.active_model, *named, *tested) if model}

    @classmethod
    def load(cls, connection: Connection, dataset: int) -> Self:
        row = connection.execute(select(datasets).where(datasets.c.key == dataset)).one()
        types: dict[Entity, dict[str, PropertyType]] = {"item": {}, "user": {}}
        declared = connection.execute(select(properties).where(properties.c.dataset == dataset))
        for found in sorted(declared, key=lambda found: found.name):
            types[found.entity][found.name] = found.type
        stored = connection.execute(select(scenarios).where(scenarios.c.dataset == dataset))
        running = select(experiments).filter_by(dataset=dataset, stopped_at=None)
        experiment = connection.execute(running).first()
        return cls(
            row.config_revision,
            row.private_token,
            row.public_token,
            DatasetSettings.parse(row.settings),
            row.promotions,
            set(connection.scalars(select(models.c.id).where(models.c.dataset == dataset))),
            types,
            {scenario.id: scenario.definition for scenario in stored},
            None if experiment is None else Running(experiment),
        )
