"""Sending webhooks, signed as the Standard Webhooks specification has it.

An attempt is claimed by putting its message off for a while. So if its worker dies, another sends it.
"""

import asyncio
import base64
import hmac
import ssl
import time
from contextlib import aclosing
from datetime import UTC, datetime
from functools import cache
from typing import Any

import httpx
from pydantic_core import to_json
from sqlalchemy import Row, func, select, update

from app.infra.images.connection import Connection
from app.infra.images.limits import ImageError
from app.infra.tables import datasets, deliveries, jobs, webhooks
from app.services.service import Service
from app.services.webhooks import SECRET_PREFIX

PAUSES = (5, 30, 120, 600, 3600, 3 * 3600, 6 * 3600, 12 * 3600)
"""Seconds after each failed attempt. After one more, the message is given up."""

_CONNECT_SECONDS, _ATTEMPT_SECONDS, _CLAIM_SECONDS = 4, 10, 30
_AT_ONCE, _AT_ONCE_FOR_A_DATASET = 64, 8
_OF_RESULT = ("summary", "modelId", "active", "promotion")


def send_due_webhooks(service: Service) -> None:
    async def send_all(claimed: list[Row[Any]]) -> None:
        await asyncio.gather(*(_deliver(service, message) for message in claimed))

    if claimed := claim(service):
        asyncio.run(send_all(claimed))


def claim(service: Service) -> list[Row[Any]]:
    """Datasets take turns, so that one's backlog does not hold up another's messages."""
    now = service.database.dialect.now
    turn = func.row_number().over(partition_by=deliveries.c.dataset, order_by=deliveries.c.due_at)
    is_due = deliveries.c.due_at <= select(now).scalar_subquery()  # read once, so the index serves
    due = select(deliveries, turn.label("turn")).where(is_due).subquery()
    messages = (
        select(
            jobs, due.c.attempts, datasets.c.id.label("dataset_id"), *webhooks.c["url", "secret"]
        )
        .select_from(due)
        .join(jobs, jobs.c.id == due.c.job)
        .join(datasets, datasets.c.key == due.c.dataset)
        .join(webhooks, webhooks.c.dataset == due.c.dataset)
        .where(due.c.turn <= _AT_ONCE_FOR_A_DATASET, datasets.c.id.is_not(None))
        .order_by(due.c.turn, due.c.due_at)
    )
    with service.database.connect() as connection:
        found = connection.execute(messages.limit(_AT_ONCE)).all()
    return [
        message
        for message in found
        if _change(
            service,
            message,
            message.attempts,
            attempts=message.attempts + 1,
            due_at=now + _CLAIM_SECONDS,
        )
    ]


def _change(service: Service, message: Row[Any], seen: int, **values: Any) -> bool:
    """False if another worker has begun an attempt since there were `seen`."""
    own = update(deliveries).filter_by(dataset=message.dataset, job=message.id, attempts=seen)
    with service.database.writing() as connection:
        return bool(connection.execute(own.values(values)).rowcount)


async def _deliver(service: Service, message: Row[Any]) -> None:
    error, outcome = await _post(service, message), dict[str, Any]()
    if error is not None and message.attempts < len(PAUSES):
        outcome["due_at"] = service.database.dialect.now + PAUSES[message.attempts]
    else:
        outcome = {"status": "delivered" if error is None else "failed", "due_at": None}
    await asyncio.to_thread(_change, service, message, message.attempts + 1, error=error, **outcome)


async def _post(service: Service, message: Row[Any]) -> str | None:
    """What went wrong, if anything. The answer's body is never read."""
    body, moment = _body(message), str(int(time.time()))
    key = base64.b64decode(message.secret.removeprefix(SECRET_PREFIX))
    signature = hmac.digest(key, f"{message.id}.{moment}.".encode() + body, "sha256")
    headers = {
        "Content-Type": "application/json",
        "webhook-id": message.id,
        "webhook-timestamp": moment,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    connection = Connection(service.settings.webhook_hosts, _tls(), _CONNECT_SECONDS)
    try:
        async with asyncio.timeout(_ATTEMPT_SECONDS), aclosing(connection):
            response = await connection.post(httpx.URL(message.url), headers, body)
            await response.aclose()
    except ImageError as error:
        return error.reason
    except (TimeoutError, httpx.TimeoutException):
        return "timed out"
    except (httpx.HTTPError, OSError):
        return "the connection or its certificate failed"
    return None if response.is_success else f"HTTP status {response.status_code}"


def _body(job: Row[Any]) -> bytes:
    """Without an import's report, which may quote users' data."""
    result = job.result or {}
    data = {"id": job.id, "kind": job.kind, "dataset": job.dataset_id, "status": job.status}
    data |= {"trigger": job.trigger, "error": job.error}
    data |= {name: result[name] for name in _OF_RESULT if name in result}
    ended_at = datetime.fromtimestamp(job.ended_at, UTC)
    return to_json({"type": "job.ended", "timestamp": ended_at, "data": data})


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()
