"""The webhook that hears when a dataset's jobs end."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import ConfigDict

from app.api.management.routing import CurrentService, DatasetId, answers, body_like, guarded_router
from app.services import webhooks
from app.services.webhooks import Webhook
from recengine.options import Options

router = guarded_router("webhook")


class Delivery(Options):
    model_config = ConfigDict(extra="ignore")

    job: str
    status: Literal["pending", "delivered", "failed"]
    attempts: int
    error: str | None
    """Of the latest attempt."""
    created_at: datetime
    due_at: datetime | None
    """When it is tried next."""


class StoredWebhook(Options):
    url: str
    secret: str
    deliveries: list[Delivery]
    """The latest, newest first."""


_URL = {"url": "https://shop.example/hooks/recengine"}
_DELIVERY = {"job": "0b6c1e...", "status": "delivered", "attempts": 1, "error": None}
_DELIVERY |= {"createdAt": "2027-01-04T09:30:00Z", "dueAt": None}
_ONE: dict[str, Any] = {
    "response_model": StoredWebhook,
    "responses": answers(_URL | {"secret": "whsec_MfKQ...", "deliveries": [_DELIVERY]}),
}
_PATH = "/datasets/{dataset}/webhook"


@router.put(_PATH, **_ONE)
def set_webhook(
    service: CurrentService, dataset: DatasetId, webhook: Annotated[Webhook, body_like(_URL)]
) -> Any:
    """The answer has the secret that signs its messages."""
    with service.open(dataset) as session:
        webhooks.store(session, webhook)
        return webhooks.describe(session)


@router.get(_PATH, **_ONE)
def get_webhook(service: CurrentService, dataset: DatasetId) -> Any:
    with service.open(dataset) as session:
        return webhooks.describe(session)


@router.delete(_PATH, responses=answers({"id": "shop", "deleted": True}))
def delete_webhook(service: CurrentService, dataset: DatasetId) -> dict[str, Any]:
    """Messages that are still owed to it are dropped."""
    with service.open(dataset) as session:
        webhooks.remove(session)
    return {"id": dataset, "deleted": True}
