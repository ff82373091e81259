"""Signing in and out."""

import re

from fastapi import APIRouter, Request, Response

from app.web.inputs import Form
from app.web.rendering import go_to, page

router = APIRouter()


def _destination(request: Request) -> str:
    """Only ever a page of the dashboard."""
    wanted = request.query_params.get("next", "")
    return wanted if re.fullmatch(r"/ui/[!-~]*", wanted) else "/ui"


@router.get("/sign-in")
def show(request: Request) -> Response:
    if request.app.state.sessions.is_signed_in(request):
        return go_to(request, _destination(request))
    return page(request, "sign_in")


@router.post("/sign-in")
def sign_in(request: Request, form: Form) -> Response:
    sessions = request.app.state.sessions
    if not sessions.is_key(form.get("key", "")):
        return page(request, "sign_in", status=401)
    response = go_to(request, _destination(request))
    sessions.sign_in(request, response)
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    response = go_to(request, "/ui/sign-in")
    request.app.state.sessions.sign_out(request, response)
    return response
