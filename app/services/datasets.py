"""Registering, describing, changing and deleting datasets."""

import re
import secrets
import time
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from sqlalchemy import Table, func, insert, select, update
from sqlalchemy.exc import IntegrityError

from app.errors import ConflictError
from app.infra.tables import (
    LIVE,
    datasets,
    events,
    freshness,
    items,
    repeats,
    scenarios,
    sources,
    users,
    webhooks,
)
from app.services import jobs, policies
from app.services.config import DatasetSettings
from app.services.service import Service, Session
from recengine.data.feedback import Kind
from recengine.errors import InvalidInputError

_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
OWN_PATHS = {"v1", "v2", "ui", "docs", "redoc", "health", "ready", "metrics", "static"}
OWN_PATHS |= {"openapi.json", "favicon.ico", "robots.txt"}


def _new_token() -> str:
    return secrets.token_hex(24)


def _insert(dataset_id: str, tokens: tuple[str, str], settings: DatasetSettings) -> Any:
    return insert(datasets).values(
        id=dataset_id,
        private_token=tokens[0],
        public_token=tokens[1],
        settings=settings.model_dump(),
        promotions=[],
        created_at=time.time(),
    )


def register(service: Service, dataset_id: str, settings: DatasetSettings) -> None:
    if not _ID.fullmatch(dataset_id):
        raise InvalidInputError(
            "id must be 1 to 64 letters, digits, '_', '-' or '.', and start with a letter or digit."
        )
    if dataset_id.lower() in OWN_PATHS:
        raise InvalidInputError(
            f"id {dataset_id!r} is one of the service's own paths. Choose another."
        )
    try:
        with service.database.writing() as connection:
            connection.execute(_insert(dataset_id, (_new_token(), _new_token()), settings))
    except IntegrityError:
        raise ConflictError(f"The dataset {dataset_id!r} exists. Choose another id.") from None


def list_ids(service: Service) -> list[str]:
    with service.database.connect() as connection:
        return sorted(connection.scalars(select(datasets.c.id).where(datasets.c.id.is_not(None))))


def describe(session: Session) -> dict[str, Any]:
    def count(table: Table, *conditions: Any) -> Any:
        visible = session.visible(table)
        return session.execute(select(func.count()).where(visible, *conditions)).scalar_one()

    with session.snapshot():
        return {
            "id": session.state.id,
            "users": count(users, users.c.id.is_not(None)),
            "items": count(items, items.c.id.is_not(None)),
            # The bound keeps SQLite from walking the index by item, and looking up each event.
            "interactions": count(events, events.c.user_key >= 0),
            "activeModel": session.config.active_model,
            "itemProperties": session.config.types["item"],
            "userProperties": session.config.types["user"],
        } | session.config.settings.model_dump()


def tokens(session: Session) -> dict[str, str]:
    return {
        "privateToken": session.config.private_token,
        "publicToken": session.config.public_token,
    }


def rotate_tokens(session: Session, which: Iterable[Literal["private", "public"]]) -> None:
    with session.writing():
        session.update(**{f"{name}_token": _new_token() for name in which})
        session.mark_changed("config")


def change_settings(session: Session, changes: Mapping[str, Any]) -> None:
    """`changes` are camelCase, and `kindWeights` may name only some kinds."""
    with session.writing():
        old = session.config.settings
        values = old.model_dump()
        weights = values["kindWeights"] | changes.get("kindWeights", {})
        new = DatasetSettings.parse({**values, **changes, "kindWeights": weights})
        if new.scale != old.scale:
            # Live ratings arrived as -1 to 1, so they keep their place on the scale, not their number.
            stretch = (new.scale[1] - new.scale[0]) / (old.scale[1] - old.scale[0])
            for table in (events, repeats):
                session.execute(
                    update(table)
                    .filter_by(dataset=session.key, source=LIVE, kind=Kind.RATING.value)
                    .values(value=(table.c.value - old.scale[0]) * stretch + new.scale[0])
                )
        session.update(settings=new.model_dump())
        session.mark_changed("config")


def delete(session: Session) -> None:
    """The dataset is gone at once; the janitor then removes its rows and files."""
    with session.writing():
        jobs.cancel_all(session)
        session.update(id=None)


def reset(session: Session) -> None:
    """Start again with no data, models or experiments, but with all that was configured."""
    with session.writing():
        config, policy = session.config, policies.read(session).policy
        delete(session)
        kept = config.private_token, config.public_token
        created = _insert(session.state.id, kept, config.settings).returning(datasets.c.key)
        key = session.execute(created).scalar_one()
        for table in (sources, webhooks):
            session.execute(update(table).filter_by(dataset=session.key).values(dataset=key))
        without_choice = policy.model_dump(exclude_defaults=True, exclude={"keep_recipe"})
        session.execute(insert(freshness).values(dataset=key, policy=without_choice))
        for name, definition in config.scenarios.items():
            without_model = {option: v for option, v in definition.items() if option != "model"}
            session.execute(
                insert(scenarios).values(dataset=key, id=name, definition=without_model)
            )
    session.refresh(key)
