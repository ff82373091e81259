"""The HTTP client behind the commands. It imports neither the library nor the server."""

import ipaddress
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import httpx
import platformdirs

from app.cli.exits import CommandError, Exit, in_command_line_terms

_DEFAULT_URL = "http://127.0.0.1:8000"
_TIMEOUT = httpx.Timeout(600, connect=10)
_PASSING_FAULTS = (502, 503, 504)


def path(template: str, *ids: str) -> str:
    """Dots are encoded too, or the id `..` would name the parent's route.

    >>> path("/{}/users/{}", "shop", "../a b")
    '/shop/users/%2E%2E%2Fa%20b'
    """
    return template.format(*(quote(os.fsencode(id_), safe="").replace(".", "%2E") for id_ in ids))


def _is_local(url: httpx.URL) -> bool:
    with suppress(ValueError):
        address = ipaddress.ip_address(url.host)
        return address.is_loopback or address.is_unspecified
    return url.host == "localhost"


def _configured_url() -> httpx.URL:
    with suppress(httpx.InvalidURL, UnicodeError):
        url = httpx.URL(os.environ.get("RECENGINE_URL", "").strip() or _DEFAULT_URL)
        has_extras = url.userinfo or url.query or url.fragment or (url.port or 0) > 65535
        if url.scheme in ("http", "https") and url.host and not has_extras:
            return url
    raise CommandError(f"RECENGINE_URL must be an address such as {_DEFAULT_URL}, with no login.")


def _configured_key(url: httpx.URL) -> tuple[str, str]:
    """The key, and where it is from. The data folder's key is for this machine's service alone."""
    if key := os.environ.get("RECENGINE_API_KEY", "").strip():
        return key, "RECENGINE_API_KEY"
    if not _is_local(url):
        raise CommandError(
            f"Set RECENGINE_API_KEY to the key of the service at {url}. The data folder's key is "
            "only sent to this machine."
        )
    folder = os.environ.get("RECENGINE_DATA_DIR") or platformdirs.user_data_path("recengine")
    file = Path(folder).expanduser() / "api-key"
    with suppress(FileNotFoundError):
        if key := file.read_text().strip():
            return key, str(file)
    raise CommandError(
        f"There is no API key in {file.parent}. Start the service with 'recengine serve', which "
        "makes one; or set RECENGINE_API_KEY to the key of a service that is running."
    )


class Client:
    def __init__(self, url: httpx.URL | str, key: str, key_origin: str = "the key") -> None:
        if not key.isprintable():
            raise CommandError(f"The key in {key_origin} has a line break or a control character.")
        self.url, self._key_origin = httpx.URL(url), key_origin
        self._http = httpx.Client(
            base_url=self.url,
            headers={b"authorization": f"Bearer {key}".encode()},
            timeout=_TIMEOUT,
            # With a transport of its own, it takes no proxy from the environment.
            transport=httpx.HTTPTransport() if _is_local(self.url) else None,
        )

    @classmethod
    def from_environment(cls) -> Self:
        url = _configured_url()
        return cls(url, *_configured_key(url))

    def close(self) -> None:
        self._http.close()

    def ask(
        self,
        method: str,
        template: str,
        *ids: str,
        query: Mapping[str, Any] | None = None,
        body: Any = None,
        content: bytes | Iterable[bytes] | None = None,
        size: int | None = None,
    ) -> Any:
        """Send `body` as JSON, or stream `content`, which has `size` bytes if that is known."""
        with self._answer(
            method,
            path(template, *ids),
            params=query,
            content=content if body is None else json.dumps(body),
            headers={} if size is None else {"content-length": str(size)},
        ) as response:
            return self._json_of(response)

    @contextmanager
    def receive(
        self, template: str, *ids: str, query: Mapping[str, Any]
    ) -> Iterator[tuple[Iterator[bytes], int | None]]:
        """A file's pieces, and its size if that is known."""
        as_it_is = {"accept-encoding": "identity"}
        with self._answer("GET", path(template, *ids), params=query, headers=as_it_is) as response:
            yield response.iter_bytes(), int(response.headers.get("content-length", 0)) or None

    @contextmanager
    def _answer(self, method: str, url: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, url, **options) as response:
                if not response.is_success:
                    raise self._refusal(response)
                yield response
        except httpx.RequestError as error:
            raise self._silence(error) from None

    def _silence(self, error: httpx.RequestError) -> CommandError:
        reason = re.sub(r"^\[Errno -?\d+\] ", "", str(error)).rstrip(".") or "Timed out"
        if "CERTIFICATE_VERIFY_FAILED" in reason:  # which no retry would mend
            return CommandError(
                f"The certificate of {self.url} is not trusted: {reason}. For a private one, set "
                "SSL_CERT_FILE to its authority's file."
            )
        return CommandError(
            f"No answer from {self.url}: {reason}. Start the service with 'recengine serve', or "
            "set RECENGINE_URL to its address, with https if it has a certificate.",
            Exit.UNAVAILABLE,
        )

    def _json_of(self, response: httpx.Response) -> Any:
        try:
            return json.loads(response.read())
        except ValueError:
            raise self._stranger(response) from None

    def _refusal(self, response: httpx.Response) -> CommandError:
        status, answer = response.status_code, self._json_of(response)
        if not isinstance(answer, dict) or not {"statusCode", "message"} <= answer.keys():
            return self._stranger(response)
        message = in_command_line_terms(str(answer["message"]))
        if status == 401:
            message = (
                f"The service at {self.url} refused the key in {self._key_origin}. Set "
                "RECENGINE_API_KEY to its API key, or to this dataset's private token."
            )
        return CommandError(message, _exit_for(status), status)

    def _stranger(self, response: httpx.Response) -> CommandError:
        """An answer from a proxy, or from another program on that port."""
        moved = f" to {response.headers['location']}" if response.has_redirect_location else ""
        return CommandError(
            f"{self.url} answered {response.status_code} {response.reason_phrase}{moved}, and not "
            "as recengine does. Check RECENGINE_URL, and any proxy in between.",
            _exit_for(response.status_code),
        )


def _exit_for(status: int) -> Exit:
    return Exit.UNAVAILABLE if status in _PASSING_FAULTS else Exit.REFUSED
