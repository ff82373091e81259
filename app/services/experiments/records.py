"""Starting, reading, stopping and deleting experiments."""

import secrets
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from sqlalchemy import Row, Table, delete, func, insert, select, update

from app.errors import ConflictError, NotFoundError
from app.infra.tables import experiments, participants, responses
from app.services import models
from app.services.experiments.design import Design, Group, Name
from app.services.experiments.rates import rates
from app.services.service import NoDatasetError, Service, Session
from app.services.serving.options import is_by_popularity
from app.services.sweeps import Span, sweep
from recengine.errors import InvalidInputError

MAX_EXPERIMENTS = 1000


class NewExperiment(Design):
    id: Name
    """Its name in addresses and commands: letters, digits, '_', '-' and '.'."""


def start(session: Session, new: NewExperiment) -> None:
    with session.writing():
        if (running := session.config.experiment) is not None:
            raise ConflictError(f"The experiment {running.id!r} is running. Stop it first.")
        ids = session.execute(_own(session, experiments.c.id)).scalars().all()
        if new.id in ids:
            raise ConflictError(f"The experiment {new.id!r} exists. Choose another id.")
        if len(ids) >= MAX_EXPERIMENTS:
            raise ConflictError(f"A dataset may keep {MAX_EXPERIMENTS:,} experiments. Delete one.")
        _check_scenario(session, new.scenario)
        groups = [_with_model(session, group) for group in new.groups]
        last = select(func.max(experiments.c.number)).filter_by(dataset=session.key)
        session.execute(
            insert(experiments).values(
                dataset=session.key,
                number=(session.execute(last).scalar() or 0) + 1,
                id=new.id,
                definition=new.model_dump(exclude={"id"}) | {"groups": groups},
                salt=secrets.token_hex(16),
                totals=[{} for _ in groups],
                started_at=time.time(),
            )
        )
        session.update(embedded_revision=0)  # its models may not have seen the latest images
        session.mark_changed("config")


def _check_scenario(session: Session, name: str | None) -> None:
    rules = session.config.scenarios.get(name or "", {})
    if rules.get("endpoint", "").startswith("users") or is_by_popularity(rules.get("logic")):
        raise InvalidInputError(
            f"The scenario {name!r} lists users, or ranks by popularity, so none of its requests "
            "would take part. Choose another."
        )


def _with_model(session: Session, group: Group) -> dict[str, Any]:
    model = session.config.active_model if group.model is None else group.model
    if model is None:
        raise InvalidInputError(f"No model is active, so the group {group.name!r} must name one.")
    return group.model_dump() | {"model": model, "algorithm": models.find(session, model).algorithm}


def _own(session: Session, selected: Any = experiments) -> Any:
    return select(selected).where(
        experiments.c.dataset == session.key, experiments.c.id.is_not(None)
    )


def _find(session: Session, id_: str) -> Row[Any]:
    row = None if "\0" in id_ else session.execute(_own(session).filter_by(id=id_)).first()
    if row is None:
        raise NotFoundError(
            f"The dataset has no experiment {id_!r}. "
            f"GET /v1/datasets/{session.state.id}/experiments lists them."
        )
    return row


def describe(session: Session, id_: str) -> dict[str, Any]:
    return _described(_find(session, id_))


def list_all(session: Session) -> list[dict[str, Any]]:
    """Newest first."""
    rows = session.execute(_own(session).order_by(experiments.c.number.desc()))
    return [_described(row) for row in rows]


def _described(row: Row[Any]) -> dict[str, Any]:
    totals = [Counter(sums) for sums in row.totals]
    results = zip(totals, rates(totals, "clicks"), rates(totals, "conversions"), strict=True)
    groups = [
        group
        | {"users": sums["users"], "lists": sums["lists"]}
        | {"clickRate": clicks, "conversionRate": conversions}
        for group, (sums, clicks, conversions) in zip(
            row.definition["groups"], results, strict=True
        )
    ]
    status = "running" if row.stopped_at is None else "stopped"
    times = {"startedAt": row.started_at, "stoppedAt": row.stopped_at}
    return {"id": row.id, "status": status, **row.definition, "groups": groups} | times


def stop(session: Session, id_: str) -> None:
    """Its results stay as they are, but for users who are deleted."""
    with session.writing():
        if (row := _find(session, id_)).stopped_at is None:
            _change(session, row, stopped_at=time.time())
            session.mark_changed("config")


def remove(session: Session, id_: str) -> None:
    with session.writing(changes_data=False):
        if (row := _find(session, id_)).stopped_at is None:
            raise ConflictError("This experiment is running. Stop it before deleting it.")
        _change(session, row, id=None)


def _change(session: Session, row: Row[Any], **columns: Any) -> None:
    own = update(experiments).filter_by(dataset=session.key, number=row.number)
    session.execute(own.values(columns))


def purge_deleted_experiments(service: Service) -> None:
    deleted = select(*experiments.c["dataset", "number", "salt"]).where(experiments.c.id.is_(None))
    with service.database.connect() as connection:
        rows = connection.execute(deleted).all()
    for row in rows:
        with suppress(NoDatasetError):
            _purge(service, *row)


def _purge(service: Service, dataset: int, number: int, salt: str) -> None:
    # By its salt, since another worker may finish first, and a new experiment take its number.
    same = experiments.c.dataset == dataset, experiments.c.salt == salt

    @contextmanager
    def writing() -> Iterator[Session]:
        with service.open(dataset) as session, session.writing(changes_data=False):
            yield session

    def drop(table: Table, session: Session, span: Span) -> None:
        if session.execute(select(experiments.c.number).where(*same)).first():
            own = span.of(session, table.c.user_key), table.c.experiment == number
            session.execute(delete(table).where(*own))

    for table in (responses, participants):
        sweep(writing, table.c.user_key, partial(drop, table))
    with writing() as session:
        session.execute(delete(experiments).where(*same))
