"""What keeps other sites from using the dashboard, and its pages from loading anything of theirs."""

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.errors import ForbiddenError, UnauthorizedError

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",  # with no-referrer, browsers would send `Origin: null`
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


class SignedOutError(UnauthorizedError):
    pass


async def require_own_page(request: Request) -> None:
    """Browsers say where a request comes from, and no page can change what they say."""
    if request.method in ("GET", "HEAD"):
        return
    headers = request.headers
    if "sec-fetch-site" in headers:
        is_own = headers["sec-fetch-site"] == "same-origin"
    else:  # which is sent only over HTTPS and to loopback
        is_own = headers.get("origin", "").partition("://")[2] == headers.get("host")
    if not is_own:
        raise ForbiddenError(
            "This request did not come from the dashboard's own pages. Scripts should use the API; "
            "a proxy must pass the Host header on."
        )


def require_session(request: Request) -> None:
    if not request.app.state.sessions.is_signed_in(request):
        raise SignedOutError("You are signed out. Reload the page to sign in again.")


def with_headers(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await app(scope, receive, sending)

    return guarded
