"""HTTP requests that go only to addresses that have been checked."""

import ssl
from collections.abc import Collection

import httpx

from app.infra.images.addresses import DEFAULT_PORTS, checked_addresses
from app.infra.images.limits import ImageError

_HEADERS = {
    "User-Agent": "recengine",
    "Accept": "image/jpeg, image/png, image/webp, image/*;q=0.5",
    "Accept-Encoding": "identity",
}


class Connection:
    """Talks to one origin at a time, and stays connected to it between requests.

    Requests name the checked address, not the host. A pool shared between hosts would therefore
    reuse one host's TLS session for another at the same address. A bare transport is used because
    a client would add proxies from the environment, cookies, and log lines with signed URLs.
    """

    def __init__(
        self, allowed_hosts: Collection[str], tls: ssl.SSLContext, connect_seconds: float
    ) -> None:
        self._allowed_hosts, self._tls, self._connect_seconds = allowed_hosts, tls, connect_seconds
        self._transport = httpx.AsyncHTTPTransport(verify=tls)
        self._origin: tuple[str, bytes] | None = None
        self._addresses: list[str] = []

    async def get(self, url: httpx.URL) -> httpx.Response:
        """The response, with its body unread."""
        if url.scheme not in DEFAULT_PORTS or not url.host or not 0 <= (url.port or 0) < 65_536:
            raise ImageError("not an http or https URL")
        if self._origin != (url.scheme, url.netloc):
            addresses = await checked_addresses(url, self._allowed_hosts)
            await self.aclose()
            self._transport = httpx.AsyncHTTPTransport(verify=self._tls)
            self._origin, self._addresses = (url.scheme, url.netloc), addresses
        while True:
            try:
                return await self._transport.handle_async_request(self._request(url))
            except (httpx.ConnectError, httpx.ConnectTimeout):
                del self._addresses[0]
                if not self._addresses:
                    self._origin = None
                    raise

    async def aclose(self) -> None:
        await self._transport.aclose()

    def _request(self, url: httpx.URL) -> httpx.Request:
        request = httpx.Request(
            "GET",
            url.copy_with(host=self._addresses[0]),
            headers=_HEADERS | {"Host": url.netloc.decode()},
            extensions={
                "sni_hostname": url.raw_host.decode(),
                "timeout": {"connect": self._connect_seconds},
            },
        )
        if url.userinfo:
            return next(httpx.BasicAuth(url.username, url.password).auth_flow(request))
        return request
