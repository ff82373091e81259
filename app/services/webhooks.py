"""A dataset's webhook, and the messages that are owed to it. Workers send them."""

import asyncio
import base64
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any

import httpx
from pydantic import Field, field_validator
from sqlalchemy import delete, insert, select

from app.errors import NotFoundError
from app.infra.images.addresses import DEFAULT_PORTS, checked_addresses
from app.infra.images.limits import ImageError
from app.infra.tables import deliveries, webhooks
from app.services.service import Service, Session
from recengine.errors import InvalidInputError
from recengine.options import Options

SECRET_PREFIX = "whsec_"

_LISTED = 20
_KEPT_SECONDS = 7 * 86_400


class Webhook(Options):
    url: Annotated[str, Field(max_length=2000)]
    """Gets a signed POST whenever one of the dataset's jobs ends."""
    rotate_secret: bool = False
    """Replace the secret. Otherwise it stays when the URL changes."""

    @field_validator("url")
    @classmethod
    def _check_url(cls, text: str) -> str:
        with suppress(httpx.InvalidURL):
            url = httpx.URL(text.strip())
            if url.scheme in DEFAULT_PORTS and url.host and 0 <= (url.port or 0) < 65_536:
                return str(url)
        raise ValueError("Give an http or https URL")


def store(session: Session, webhook: Webhook) -> None:
    _refuse_private_address(session.service, httpx.URL(webhook.url))
    with session.writing(changes_data=False):
        replaced = delete(webhooks).filter_by(dataset=session.key).returning(webhooks.c.secret)
        secret = session.execute(replaced).scalar()
        if secret is None or webhook.rotate_secret:
            secret = SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
        session.execute(
            insert(webhooks).values(dataset=session.key, url=webhook.url, secret=secret)
        )


def _refuse_private_address(service: Service, url: httpx.URL) -> None:
    """An early warning only: each delivery checks the address that it connects to."""
    try:
        asyncio.run(checked_addresses(url, service.settings.webhook_hosts))
    except ImageError as error:
        if not error.is_passing:
            raise InvalidInputError(
                f"The host {url.host!r} has a private address. Give a public one, or add "
                f"{url.netloc.decode()} to the service's RECENGINE_WEBHOOK_HOSTS."
            ) from None


def find(session: Session) -> dict[str, Any] | None:
    """With its latest deliveries, newest first."""
    row = session.execute(select(webhooks).filter_by(dataset=session.key)).first()
    if row is None:
        return None
    own = select(deliveries).filter_by(dataset=session.key)
    latest = session.execute(own.order_by(deliveries.c.created_at.desc()).limit(_LISTED))
    return {"url": row.url, "secret": row.secret, "deliveries": [r._asdict() for r in latest]}


def describe(session: Session) -> dict[str, Any]:
    if (found := find(session)) is None:
        raise NotFoundError(
            f"The dataset has no webhook. Set one with PUT /v1/datasets/{session.state.id}/webhook."
        )
    return found


def remove(session: Session) -> None:
    with session.writing(changes_data=False):
        describe(session)
        for table in (webhooks, deliveries):
            session.execute(delete(table).filter_by(dataset=session.key))


def announce(session: Session, job_ids: Sequence[str]) -> None:
    """Call it in the transaction that ends these jobs, so that no crash can lose a message."""
    if session.execute(select(webhooks.c.dataset).filter_by(dataset=session.key)).first():
        owed = {"dataset": session.key, "status": "pending", "attempts": 0}
        owed |= {"created_at": time.time(), "due_at": session.service.database.dialect.now}
        for job_id in job_ids:
            session.execute(insert(deliveries).values(job=job_id, **owed))


def delete_old_deliveries(service: Service) -> None:
    old = deliveries.c.due_at.is_(None), deliveries.c.created_at < time.time() - _KEPT_SECONDS
    with service.database.writing() as connection:
        connection.execute(delete(deliveries).where(*old))
