"""Vectors kept by model and image content, and the content that each URL last had."""

import hashlib
import sqlite3
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from recengine.arrays import Array

_KEPT_SECONDS = 90 * 86_400

_SCHEMA = """
CREATE TABLE IF NOT EXISTS vectors (
    content BLOB, model BLOB, vector BLOB NOT NULL, PRIMARY KEY (content, model)
);
CREATE TABLE IF NOT EXISTS urls (
    url BLOB PRIMARY KEY, content BLOB NOT NULL, downloaded REAL NOT NULL
) WITHOUT ROWID;
"""


def digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


class VectorCache:
    """One SQLite file, which processes may share. URLs may hold secrets, so only digests are kept."""

    def __init__(self, folder: Path, model: bytes) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._model = model
        self._database = sqlite3.connect(
            folder / "vectors.sqlite", timeout=120, isolation_level="IMMEDIATE"
        )
        self._database.executescript(_SCHEMA)
        self._forget_unused()

    def close(self) -> None:
        self._database.close()

    def by_url(self, url: str) -> tuple[Array, float] | None:
        """The vector, and the seconds since the URL was downloaded."""
        row = self._database.execute(
            "SELECT vector, downloaded FROM urls JOIN vectors USING (content)"
            " WHERE url = ? AND model = ?",
            (_url_digest(url), self._model),
        ).fetchone()
        return (np.frombuffer(row[0], np.float32), time.time() - row[1]) if row else None

    def by_content(self, content: bytes) -> Array | None:
        row = self._database.execute(
            "SELECT vector FROM vectors WHERE content = ? AND model = ?", (content, self._model)
        ).fetchone()
        return np.frombuffer(row[0], np.float32) if row else None

    def store(self, contents: Mapping[str, bytes], vectors: Mapping[bytes, Array]) -> None:
        """Remember each URL's content digest, and the vectors of new contents."""
        with self._database:
            self._database.executemany(
                "INSERT OR IGNORE INTO vectors VALUES (?, ?, ?)",
                [(content, self._model, vector.tobytes()) for content, vector in vectors.items()],
            )
            self._database.executemany(
                "INSERT OR REPLACE INTO urls VALUES (?, ?, ?)",
                [(_url_digest(url), content, time.time()) for url, content in contents.items()],
            )

    def _forget_unused(self) -> None:
        with self._database:
            oldest = time.time() - _KEPT_SECONDS
            if self._database.execute("DELETE FROM urls WHERE downloaded < ?", (oldest,)).rowcount:
                self._database.execute(
                    "DELETE FROM vectors WHERE content NOT IN (SELECT content FROM urls)"
                )


def _url_digest(url: str) -> bytes:
    return digest(url.encode(errors="replace"))
