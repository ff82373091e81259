"""The cookie of a signed-in browser: its scheme, and a random number."""

import hmac
import secrets

from starlette.requests import Request
from starlette.responses import Response

from app.services.service import Service
from app.services.sign_ins import SignIns

LASTING_SECONDS = 12 * 3600


def _scheme(request: Request) -> str:
    """Behind a proxy that ends TLS, only the browser's forms say that the page is on HTTPS."""
    is_https = request.headers.get("origin", request.url.scheme).startswith("https")
    return "https" if is_https else "http"


class Sessions:
    def __init__(self, service: Service, api_key: str) -> None:
        self._key = api_key.encode()
        self._stored = SignIns(service.database, self._key)
        # Cookies ignore ports, so two services on one host would sign each other out.
        self._cookie = f"recengine-{hmac.digest(self._key, b'cookie', 'sha256').hex()[:8]}"

    def is_key(self, text: str) -> bool:
        return hmac.compare_digest(text.strip().encode(), self._key)

    def is_signed_in(self, request: Request) -> bool:
        ticket = request.cookies.get(self._cookie)
        return ticket is not None and self._stored.is_open(ticket)

    def origin(self, request: Request) -> str:
        """The service's address, as a signed-in browser has it."""
        return f"{request.cookies[self._cookie].partition('-')[0]}://{request.url.netloc}"

    def sign_in(self, request: Request, response: Response) -> None:
        ticket = f"{_scheme(request)}-{secrets.token_hex(32)}"
        self._stored.begin(ticket, LASTING_SECONDS)
        self._set(request, response, ticket)

    def sign_out(self, request: Request, response: Response) -> None:
        if self.is_signed_in(request):  # or anyone could make the database write
            self._stored.end(request.cookies[self._cookie])
        self._set(request, response, "")

    def _set(self, request: Request, response: Response, ticket: str) -> None:
        response.set_cookie(
            self._cookie,
            ticket,
            max_age=LASTING_SECONDS if ticket else 0,
            path="/ui",
            secure=_scheme(request) == "https",
            httponly=True,
            samesite="strict",
        )
