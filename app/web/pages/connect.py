"""A dataset's tokens, and calls that use them."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from app.services import datasets
from app.services.browsing import Browser
from app.services.entities import ITEMS, USERS
from app.web.inputs import OpenDataset
from app.web.rendering import dataset_address, go_to, page
from app.web.snippets import snippets

router = APIRouter()


@router.get("/datasets/{dataset}/connect")
def show(request: Request, session: OpenDataset, dataset: str) -> Response:
    user, item = (
        next((entry.id for entry in Browser(session, side).page("", 0, 1)), f"{side.entity}-1")
        for side in (USERS, ITEMS)
    )
    tokens = datasets.tokens(session)
    calls = snippets(
        f"{request.app.state.sessions.origin(request)}/{dataset}",
        tokens["privateToken"],
        user,
        item,
    )
    return page(request, "connect", tokens=tokens, snippets=calls)


@router.post("/datasets/{dataset}/tokens/{which}/rotate")
def rotate(
    request: Request, session: OpenDataset, dataset: str, which: Literal["private", "public"]
) -> Response:
    datasets.rotate_tokens(session, [which])
    return go_to(request, dataset_address(dataset, "/connect"))
