"""Retraining without being asked, and the webhook."""

import time

from fastapi import APIRouter, Request, Response

from app.services import freshness, policies, webhooks
from app.services.policies import Policy
from app.services.webhooks import Webhook
from app.web import forms
from app.web.inputs import Form, OpenDataset
from app.web.rendering import dataset_address, go_to, page

router = APIRouter()

_POLICY, _WEBHOOK = forms.fields_of(Policy), forms.fields_of(Webhook)


@router.get("/datasets/{dataset}/automation")
def show(request: Request, session: OpenDataset) -> Response:
    outlooks = freshness.describe(session)
    return page(
        request,
        "automation",
        outlooks=outlooks,
        now=time.time(),
        fields=_POLICY,
        values=forms.filled(policies.read(session).policy.model_dump(exclude_defaults=True)),
        webhook=webhooks.find(session),
    )


@router.post("/datasets/{dataset}/freshness")
def change(request: Request, session: OpenDataset, dataset: str, form: Form) -> Response:
    policies.change(session, Policy.parse(forms.values_of(_POLICY, form)).model_dump())
    return go_to(request, dataset_address(dataset, "/automation"))


@router.post("/datasets/{dataset}/webhook")
def set_webhook(request: Request, session: OpenDataset, dataset: str, form: Form) -> Response:
    webhooks.store(session, Webhook.parse(forms.values_of(_WEBHOOK, form)))
    return go_to(request, dataset_address(dataset, "/automation"))


@router.post("/datasets/{dataset}/webhook/delete")
def delete_webhook(request: Request, session: OpenDataset, dataset: str) -> Response:
    webhooks.remove(session)
    return go_to(request, dataset_address(dataset, "/automation"))
