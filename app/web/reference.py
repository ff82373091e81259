"""The API's reference at /docs. People paste their key into it, so no other host has a part in it."""

from fastapi import APIRouter, Request, Response

from app.web.rendering import page

router = APIRouter()

_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "base-uri 'none'; frame-ancestors 'none'"
)


@router.get("/docs", include_in_schema=False)
def show(request: Request) -> Response:
    response = page(request, "reference")
    response.headers["content-security-policy"] = _POLICY
    return response
