"""Stored models, and which of them answers requests."""

import itertools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from sqlalchemy import Row, delete, insert, select

from app.errors import ConflictError, NotFoundError
from app.infra import tables
from app.infra.artifacts import model_folder
from app.infra.tables import models
from app.services import jobs, policies
from app.services.leases import Lease, LeaseLostError
from app.services.service import Session
from recengine import Model
from recengine.contest import Entrant
from recengine.filters import Filters
from recengine.promotion import Promotion


def file_of(dataset: int, model_id: str) -> str:
    return f"{model_folder(dataset, model_id)}/model"


class Outcome(NamedTuple):
    promotion: Promotion
    result: dict[str, Any]
    """For the job. The rest is for the model's record."""
    metrics: dict[str, float]
    evaluation: dict[str, Any] | None


def publish(
    lease: Lease,
    model: Model,
    judge: Callable[[Entrant | None], Outcome],
    revision: int,
    image_model: str | None,
) -> None:
    """End the job with this model. The file comes first, so no row ever names a missing one.

    `judge` is given the active model, which cannot change before the outcome has taken effect.
    """
    artifacts, dataset, model_id = lease.service.artifacts, lease.job.dataset, jobs.new_id()
    with artifacts.draft() as draft:
        model.without_users().save(draft)
        artifacts.publish(draft, file_of(dataset, model_id))
    recipe = {"algorithm": model.algorithm, "params": model.params}
    try:
        with lease.writing() as session:
            previous = active(session)
            outcome = judge(previous and as_entrant(previous))
            promotion = outcome.promotion.model_dump() | {"previousModel": previous and previous.id}
            session.execute(
                insert(models).values(
                    id=model_id,
                    dataset=dataset,
                    job=lease.job.id,
                    metrics=outcome.metrics,
                    evaluation=outcome.evaluation,
                    promotion=promotion,
                    revision=revision,
                    image_model=image_model,
                    created_at=time.time(),
                    **recipe,
                )
            )
            session.mark_changed("config")
            if is_active := outcome.promotion.promoted:
                _set_promotions(session, [*session.config.promotions, model_id])
                is_by_decree = lease.job.kind == "training" or outcome.promotion.policy == "always"
                if is_by_decree and lease.job.trigger is None:
                    policies.change(session, {"keepRecipe": True})
            named = {"modelId": model_id, "active": is_active, **recipe, "promotion": promotion}
            lease.succeed(session, named | outcome.result)
    except LeaseLostError:
        artifacts.discard_folder(model_folder(dataset, model_id))
        raise


def active(session: Session) -> Row[Any] | None:
    """With the `request` of the job that made it."""
    made = select(models, tables.jobs.c.request).join(tables.jobs, tables.jobs.c.id == models.c.job)
    with session.snapshot():
        return session.execute(made.where(models.c.id == session.config.active_model)).first()


def as_entrant(active: Row[Any]) -> Entrant:
    filters = Filters.parse(active.request.get("filters", {}))
    return Entrant(active.algorithm, active.params, filters, active.request.get("metric"))


def find(session: Session, model_id: str) -> Row[Any]:
    own = models.c.dataset == session.key, models.c.id == model_id
    row = None if "\0" in model_id else session.execute(select(models).where(*own)).first()
    if row is None:
        raise NotFoundError(
            f"The dataset has no model {model_id!r}. "
            f"GET /v1/datasets/{session.state.id}/models lists them."
        )
    return row


def describe(session: Session, row: Row[Any]) -> dict[str, Any]:
    return dict(row._mapping) | {"active": row.id == session.config.active_model}


def list_all(session: Session) -> list[dict[str, Any]]:
    own = select(models).where(models.c.dataset == session.key).order_by("created_at")
    with session.snapshot():
        return [describe(session, row) for row in session.execute(own).all()]


def promote(session: Session, model_id: str) -> None:
    with session.writing():
        find(session, model_id)
        if model_id != session.config.active_model:
            _set_promotions(session, [*session.config.promotions, model_id])
        policies.note_choice(session)


def roll_back(session: Session) -> str:
    with session.writing():
        earlier = session.config.promotions[:-1]
        if not earlier:
            raise ConflictError("No other model was active before. Promote the one that you want.")
        _set_promotions(session, earlier)
        policies.note_choice(session)
    return earlier[-1]


def remove(session: Session, model_id: str) -> None:
    forget(session, model_id)
    session.service.artifacts.discard_folder(model_folder(session.key, model_id))


def forget(session: Session, model_id: str) -> None:
    """Its file must stay until this is committed."""
    with session.writing():
        find(session, model_id)
        config = session.config
        if model_id == config.active_model:
            raise ConflictError("This model is active. Promote another before deleting it.")
        for name, scenario in config.scenarios.items():
            if scenario.get("model") == model_id:
                raise ConflictError(f"The scenario {name!r} uses this model. Change that first.")
        if config.experiment and model_id in config.experiment.models:
            raise ConflictError(
                f"The experiment {config.experiment.id!r} uses this model. Stop that first."
            )
        session.execute(delete(models).where(models.c.id == model_id))
        others = (promoted for promoted in config.promotions if promoted != model_id)
        _set_promotions(session, [promoted for promoted, _ in itertools.groupby(others)])


def _set_promotions(session: Session, promotions: list[str]) -> None:
    session.update(promotions=promotions, embedded_revision=0)
    session.mark_changed("config")
