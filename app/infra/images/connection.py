"""HTTP requests that go only to addresses that have been checked."""

import ssl
from collections.abc import Collection, Mapping

import httpx

from app.infra.images.addresses import DEFAULT_PORTS, checked_addresses
from app.infra.images.limits import ImageError

_FOR_IMAGES = {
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
        return await self._send("GET", url, _FOR_IMAGES)

    async def post(self, url: httpx.URL, headers: Mapping[str, str], body: bytes) -> httpx.Response:
        return await self._send("POST", url, headers, body)

    async def _send(
        self, method: str, url: httpx.URL, headers: Mapping[str, str], body: bytes | None = None
    ) -> httpx.Response:
        if url.scheme not in DEFAULT_PORTS or not url.host or not 0 <= (url.port or 0) < 65_536:
            raise ImageError("not an http or https URL")
        if self._origin != (url.scheme, url.netloc):
            addresses = await checked_addresses(url, self._allowed_hosts)
            await self.aclose()
            self._transport = httpx.AsyncHTTPTransport(verify=self._tls)
            self._origin, self._addresses = (url.scheme, url.netloc), addresses
        while True:
            try:
                request = self._request(method, url, headers, body)
                return await self._transport.handle_async_request(request)
            except (httpx.ConnectError, httpx.ConnectTimeout):
                del self._addresses[0]
                if not self._addresses:
                    self._origin = None
                    raise

    async def aclose(self) -> None:
        await self._transport.aclose()

    def _request(
        self, method: str, url: httpx.URL, headers: Mapping[str, str], body: bytes | None
    ) -> httpx.Request:
        request = httpx.Request(
            method,
            url.copy_with(host=self._addresses[0]),
            headers={"User-Agent": "recengine", **headers, "Host": url.netloc.decode()},
            content=body,
            extensions={
                "sni_hostname": url.raw_host.decode(),
                "timeout": {"connect": self._connect_seconds},
            },
        )
        if url.userinfo:
            return next(httpx.BasicAuth(url.username, url.password).auth_flow(request))
        return request
