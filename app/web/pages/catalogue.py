"""Browsing and searching items and users."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from app.services.browsing import Browser
from app.services.entities import SIDES
from app.web.inputs import OpenDataset, PageNumber
from app.web.rendering import page

router = APIRouter()

_A_PAGE = 25
_SUGGESTED = 8


@router.get("/datasets/{dataset}/catalogue")
def show(
    request: Request,
    session: OpenDataset,
    of: Literal["items", "users"] = "items",
    search: str = "",
    number: PageNumber = 1,
) -> Response:
    side = SIDES[of]
    browser = Browser(session, side)
    entries = browser.page(search.strip(), (number - 1) * _A_PAGE, _A_PAGE + 1)
    return page(
        request,
        "catalogue",
        side=side,
        search=search,
        types=session.config.types[side.entity],
        columns=browser.detail_names,
        entries=entries[:_A_PAGE],
        number=number,
        has_more=len(entries) > _A_PAGE,
    )


@router.get("/datasets/{dataset}/suggestions")
def suggest(
    session: OpenDataset, of: Literal["items", "users"], search: str = ""
) -> list[tuple[str, str | None]]:
    entries = Browser(session, SIDES[of]).page(search.strip(), 0, _SUGGESTED)
    return [(entry.id, entry.title) for entry in entries]
