"""From URLs to vectors: the cache first, then downloads, with the network running beside them."""

import asyncio
import importlib.util
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from app.infra.images.downloads import Downloader
from app.infra.images.limits import ImageError, Limits
from recengine.arrays import Array
from recengine.errors import RecengineError
from workers.images.cache import VectorCache, digest

if TYPE_CHECKING:
    from workers.images.encoder import Encoder

DEFAULT_MODEL = "facebook/dinov2-small"

_BATCH_IMAGES = 16
_EXAMPLES = 3


@dataclass(frozen=True, eq=False)
class Embedded:
    """A row for each URL: a vector of length one where `ok`, and zeros elsewhere."""

    vectors: Array
    ok: Array
    report: dict[str, Any]


def is_installed() -> bool:
    """Whether the extra `images` is there, without importing it."""
    return all(map(importlib.util.find_spec, ("PIL", "torch", "transformers")))


def embed_images(
    urls: Sequence[str],
    cache: Path,
    model: str,
    allowed_hosts: Collection[str],
    on_progress: Callable[[float], None],
    limits: Limits = Limits(),  # noqa: B008
) -> Embedded:
    """A broken image is counted in the report; only a model that cannot be loaded is an error.

    `allowed_hosts`, each `host` or `host:port`, may have private addresses. `on_progress` gets the
    finished share on the calling thread, and stops the call by raising. Finished work stays cached.
    """
    if not is_installed():
        raise RecengineError(
            "Embedding images needs the extra 'images': pip install 'recengine[images]'."
        )
    from workers.images.encoder import Encoder  # noqa: PLC0415

    encoder = Encoder(model)
    with closing(VectorCache(cache, encoder.fingerprint)) as stored:
        run = _Run(urls, encoder, stored, limits)
        unknown = run.recall()
        asyncio.run(run.fetch(unknown, Downloader(allowed_hosts, limits), on_progress))
    on_progress(1.0)
    rows = np.array([run.rows[url] for url in urls], np.int64)
    return Embedded(run.vectors[rows], run.ok[rows], {"model": model} | run.report())


class _Run:
    """The state of one call, with a row for each distinct URL."""

    def __init__(
        self, urls: Sequence[str], encoder: "Encoder", cache: VectorCache, limits: Limits
    ) -> None:
        self._encoder, self._cache, self._limits = encoder, cache, limits
        self.rows = {url: row for row, url in enumerate(dict.fromkeys(urls))}
        self.vectors = np.zeros((len(self.rows), encoder.dimensions), np.float32)
        self.ok = np.zeros(len(self.rows), bool)
        self._counts = Counter(embedded=0, cached=0, stale=0, failed=0)
        self._failures: dict[str, list[str]] = defaultdict(list)

    def recall(self) -> list[str]:
        """Fill in the URLs that were downloaded lately, and return the others."""
        unknown = []
        for url in self.rows:
            known = self._cache.by_url(url)
            if known and known[1] < self._limits.url_memory_seconds:
                self._succeed(url, known[0], "cached")
            else:
                unknown.append(url)
        return unknown

    async def fetch(
        self, urls: list[str], downloader: Downloader, on_progress: Callable[[float], None]
    ) -> None:
        batch: dict[str, bytes] = {}
        async with aclosing(downloader.download(urls)) as downloads:
            async for url, outcome in downloads:
                if isinstance(outcome, ImageError):
                    self._fail(url, outcome)
                else:
                    batch[url] = outcome
                if len(batch) == _BATCH_IMAGES:
                    await self._embed(batch)
                    batch = {}
                on_progress(1 - (len(self.rows) - self._counts.total()) / len(urls))
        await self._embed(batch)

    def report(self) -> dict[str, Any]:
        failures = [
            {
                "reason": reason,
                "images": len(urls),
                "examples": [_without_secrets(url) for url in urls[:_EXAMPLES]],
            }
            for reason, urls in sorted(self._failures.items(), key=lambda entry: -len(entry[1]))
        ]
        return {"images": len(self.rows), **self._counts, "failures": failures}

    async def _embed(self, batch: dict[str, bytes]) -> None:
        contents = {url: digest(file) for url, file in batch.items()}
        known = {content: self._cache.by_content(content) for content in contents.values()}
        unknown = {contents[url]: batch[url] for url in batch if known[contents[url]] is None}
        # On a thread, so that downloads go on and their clocks stay true.
        new, broken = await asyncio.to_thread(self._encode, unknown)
        for url, content in contents.items():
            if content in broken:
                self._fail(url, ImageError(broken[content]))
            elif (vector := known[content]) is not None:
                self._succeed(url, vector, "cached")
            else:
                self._succeed(url, new[content], "embedded")
        self._cache.store({url: c for url, c in contents.items() if c not in broken}, new)

    def _encode(self, files: dict[bytes, bytes]) -> tuple[dict[bytes, Array], dict[bytes, str]]:
        """The vectors of the readable files, and the reasons against the others, by digest."""
        from workers.images.decoding import decode  # noqa: PLC0415

        pictures, broken = {}, {}
        for content, file in files.items():
            try:
                pictures[content] = decode(file, self._limits.pixels)
            except ImageError as error:
                broken[content] = error.reason
        vectors = self._encoder.embed(list(pictures.values())) if pictures else ()
        return dict(zip(pictures, vectors, strict=True)), broken

    def _succeed(self, url: str, vector: Array, how: str) -> None:
        self.vectors[self.rows[url]], self.ok[self.rows[url]] = vector, True
        self._counts[how] += 1

    def _fail(self, url: str, error: ImageError) -> None:
        """An image server's outage should not cost a model the images that it had before."""
        if error.is_passing and (known := self._cache.by_url(url)):
            self._succeed(url, known[0], "stale")
        else:
            self._counts["failed"] += 1
            self._failures[error.reason].append(url)


def _without_secrets(url: str) -> str:
    """By pattern, since the URL may be one that cannot be parsed.

    >>> _without_secrets("https://ann:p@ss@cdn.example/a@2x.jpg?signature=1")
    'https://cdn.example/a@2x.jpg'
    """
    login = r"^([^/]*//)?(?:[^/]*@|[^/:\[]*:(?!\d+/|//).*@)"
    return re.split(r"[?#;]", re.sub(login, r"\1", url[:2000]), maxsplit=1)[0][:200]
