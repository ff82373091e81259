"""Who may ask: bearer keys, and the signatures that Recombee's clients add to their URLs."""

import hmac
import re
import time
from typing import Literal, TypeAlias

from starlette.types import Scope

from app.errors import UnauthorizedError
from app.services.config import Config

Access: TypeAlias = Literal["private", "public"]

SIGNATURE_SECONDS = 30
SIGNATURE_FIELDS = {f"{by}_{part}" for by in ("hmac", "frontend") for part in ("timestamp", "sign")}

_SIGNED_QUERY = re.compile(
    rb"(?P<signed>(?:.*&)?(?P<by>hmac|frontend)_timestamp=(?P<time>\d{1,12}))"
    rb"&(?P=by)_sign=(?P<signature>[^&]*)"
)
_REFUSAL = (
    "Send the API key, or this dataset's private token, as 'Authorization: Bearer KEY'; or sign the "
    "request as Recombee's clients do. Check the key and the dataset's id."
)


def _bearer(scope: Scope) -> bytes:
    for name, value in scope["headers"]:
        if name == b"authorization" and value[:7].lower() == b"bearer ":
            return bytes(value[7:].strip())
    return b""


class Keys:
    def __init__(self, api_key: str) -> None:
        self._api_key = api_key.encode()

    def has_api_key(self, scope: Scope) -> bool:
        return hmac.compare_digest(_bearer(scope), self._api_key)

    def check_bearer(self, scope: Scope, config: Config | None) -> None:
        """Without a dataset, only the API key will do; so strangers cannot learn which exist."""
        if self.has_api_key(scope):
            return
        if config is None or not hmac.compare_digest(_bearer(scope), config.private_token.encode()):
            raise UnauthorizedError(_REFUSAL)

    def access(self, scope: Scope, config: Config | None) -> Access:
        query = scope["query_string"]
        signed = _SIGNED_QUERY.fullmatch(query) if b"_sign=" in query else None
        if signed is None or config is None:
            self.check_bearer(scope, config)
            return "private"
        is_private = signed["by"] == b"hmac"
        token = config.private_token if is_private else config.public_token
        expected = hmac.digest(token.encode(), scope["raw_path"] + b"?" + signed["signed"], "sha1")
        if not hmac.compare_digest(expected.hex().encode(), signed["signature"]):
            raise UnauthorizedError(_REFUSAL)
        if abs(time.time() - int(signed["time"])) > SIGNATURE_SECONDS:
            raise UnauthorizedError(
                f"The signature's time is over {SIGNATURE_SECONDS} seconds from the server's. "
                "Sign the request again, and check both clocks."
            )
        return "private" if is_private else "public"
