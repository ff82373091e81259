"""Encrypting a secret that the database holds, with a key that neither it nor a backup has."""

import base64
import hashlib
import secrets

from cryptography.fernet import Fernet, InvalidToken

from app.infra.settings import Settings


def seal(settings: Settings, secret: str) -> str:
    """With the API key if one is set, as it is on every host of a service that has several."""
    salt = secrets.token_hex(16)
    return f"{salt}:{_cipher(_key(settings), salt).encrypt(secret.encode()).decode()}"


def unseal(settings: Settings, sealed: str) -> str | None:
    """None if it was sealed with another key."""
    salt, _, token = sealed.partition(":")
    try:
        return _cipher(_key(settings), salt).decrypt(token.encode()).decode()
    except InvalidToken:
        return None


def _key(settings: Settings) -> str:
    if settings.api_key or settings.redis_url:
        return settings.resolve_api_key()
    return settings.generated_secret("sealing-key")  # a generated API key is in every backup


def _cipher(key: str, salt: str) -> Fernet:
    """scrypt makes a weak API key slow to guess from a copy of the database."""
    derived = hashlib.scrypt(key.encode(), salt=salt.encode(), n=1 << 14, r=8, p=1, dklen=32)
    return Fernet(base64.urlsafe_b64encode(derived))
