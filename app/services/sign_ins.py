"""The dashboard's sessions. They are in the database, so that every host knows when one ends."""

import hmac
import time

from sqlalchemy import delete, insert, select

from app.infra.database import Database
from app.infra.tables import sign_ins


class SignIns:
    """A ticket is stored as a keyed digest: no row opens a session, and a new key ends them all."""

    def __init__(self, database: Database, key: bytes) -> None:
        self._database, self._key = database, key

    def begin(self, ticket: str, seconds: float) -> None:
        now = time.time()
        with self._database.writing() as connection:
            connection.execute(delete(sign_ins).where(sign_ins.c.expires_at <= now))
            connection.execute(
                insert(sign_ins).values(digest=self._digest(ticket), expires_at=now + seconds)
            )

    def is_open(self, ticket: str) -> bool:
        own = sign_ins.c.digest == self._digest(ticket), sign_ins.c.expires_at > time.time()
        with self._database.connect() as connection:
            return connection.execute(select(sign_ins).where(*own)).first() is not None

    def end(self, ticket: str) -> None:
        with self._database.writing() as connection:
            connection.execute(delete(sign_ins).where(sign_ins.c.digest == self._digest(ticket)))

    def _digest(self, ticket: str) -> str:
        return hmac.digest(self._key, f"dashboard session {ticket}".encode(), "sha256").hex()
