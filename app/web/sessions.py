"""Signing in. The cookie is an expiry time signed with the API key, so any process can check it."""

import hmac
import time

from starlette.requests import Request
from starlette.responses import Response

LASTING_SECONDS = 12 * 3600


def _scheme(request: Request) -> str:
    """Behind a proxy that ends TLS, only the browser's forms say that the page is on HTTPS."""
    is_https = request.headers.get("origin", request.url.scheme).startswith("https")
    return "https" if is_https else "http"


class Sessions:
    def __init__(self, api_key: str) -> None:
        self._key = api_key.encode()
        # Cookies ignore ports, so two services on one host would sign each other out.
        self._cookie = f"recengine-{hmac.digest(self._key, b'cookie', 'sha256').hex()[:8]}"

    def is_key(self, text: str) -> bool:
        return hmac.compare_digest(text.strip().encode(), self._key)

    def ticket(self, scheme: str, until: int) -> str:
        return f"{scheme}-{until}.{self._signature(f'{scheme}-{until}')}"

    def is_signed_in(self, request: Request) -> bool:
        signed, _, signature = request.cookies.get(self._cookie, "").partition(".")
        is_ours = hmac.compare_digest(signature.encode(), self._signature(signed).encode())
        return is_ours and int(signed.partition("-")[2]) > time.time()

    def origin(self, request: Request) -> str:
        """The service's address, as a signed-in browser has it."""
        return f"{request.cookies[self._cookie].partition('-')[0]}://{request.url.netloc}"

    def sign_in(self, request: Request, response: Response) -> None:
        until = int(time.time()) + LASTING_SECONDS
        self._set(request, response, self.ticket(_scheme(request), until))

    def sign_out(self, request: Request, response: Response) -> None:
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

    def _signature(self, text: str) -> str:
        return hmac.digest(self._key, f"dashboard session {text}".encode(), "sha256").hex()
