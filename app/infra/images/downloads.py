"""Downloading many images at once, within limits."""

import asyncio
import time
import zlib
from collections import Counter
from collections.abc import AsyncGenerator, Collection, Iterator, Sequence
from contextlib import aclosing
from typing import TypeAlias

import httpx

from app.infra.images.connection import Connection
from app.infra.images.limits import ImageError, Limits

Download: TypeAlias = tuple[str, bytes | ImageError]


class Downloader:
    def __init__(self, allowed_hosts: Collection[str], limits: Limits) -> None:
        self._allowed_hosts, self._limits = allowed_hosts, limits
        self._tls = httpx.create_ssl_context()
        self._failures_in_a_row: Counter[bytes] = Counter()

    async def download(self, urls: Sequence[str]) -> AsyncGenerator[Download]:
        """Each of the distinct `urls` with its outcome, as they finish.

        Downloads run only a little ahead of the consumer, which bounds the bytes in memory.
        """
        finished: asyncio.Queue[Download | Exception] = asyncio.Queue(self._limits.connections)
        unstarted, unfinished = iter(urls), dict.fromkeys(urls)
        tasks = [
            asyncio.create_task(self._work(unstarted, finished))
            for _ in range(min(self._limits.connections, len(urls)))
        ]
        seconds_left = self._limits.total_seconds
        try:
            while unfinished:
                started = time.monotonic()
                try:
                    async with asyncio.timeout(seconds_left):
                        download = await finished.get()
                except TimeoutError:
                    break
                seconds_left -= time.monotonic() - started
                if isinstance(download, Exception):
                    raise download
                del unfinished[download[0]]
                yield download
        finally:
            while running := [task for task in tasks if task.cancel()]:
                # A cancellation that coincides with one of httpcore's own can be lost.
                await asyncio.wait(running, timeout=0.1)
        out_of_time = ImageError("the time for all downloads ran out", is_passing=True)
        for url in unfinished:
            yield url, out_of_time

    async def _work(
        self, urls: Iterator[str], finished: asyncio.Queue[Download | Exception]
    ) -> None:
        connection = Connection(self._allowed_hosts, self._tls, self._limits.connect_seconds)
        try:
            async with aclosing(connection):
                for url in urls:
                    await finished.put((url, await self._outcome(url, connection)))
        except Exception as error:  # a fault of the program, for the consumer to raise
            await finished.put(error)

    async def _outcome(self, url: str, connection: Connection) -> bytes | ImageError:
        try:
            return await self._fetch(httpx.URL(url.strip()), connection)
        except ImageError as error:
            # Without the traceback, which would keep the downloaded bytes alive.
            return ImageError(error.reason, is_passing=error.is_passing)
        except (httpx.InvalidURL, ValueError):
            return ImageError("not an http or https URL")

    async def _fetch(self, url: httpx.URL, connection: Connection) -> bytes:
        failures = self._failures_in_a_row
        if failures[url.netloc] >= self._limits.host_failures:
            raise ImageError("not tried, as its host kept failing", is_passing=True)
        try:
            async with asyncio.timeout(self._limits.image_seconds):
                content = await self._follow(url, connection)
        except (TimeoutError, httpx.HTTPError, OSError) as error:
            failures[url.netloc] += 1
            is_slow = isinstance(error, TimeoutError | httpx.TimeoutException)
            reason = "timed out" if is_slow else "the connection or its certificate failed"
            raise ImageError(reason, is_passing=True) from None
        except ImageError:  # the host answers, whatever is wrong with this image
            del failures[url.netloc]
            raise
        del failures[url.netloc]
        return content

    async def _follow(self, url: httpx.URL, connection: Connection) -> bytes:
        for _ in range(self._limits.redirects + 1):
            async with aclosing(await connection.get(url)) as response:
                status = response.status_code
                if status == httpx.codes.OK:
                    return await _body(response, self._limits.image_bytes)
                if not response.has_redirect_location:
                    is_busy = response.is_server_error or status == httpx.codes.TOO_MANY_REQUESTS
                    raise ImageError(f"HTTP status {status}", is_passing=is_busy)
                url = url.join(response.headers["Location"])
        raise ImageError("too many redirects")


async def _body(response: httpx.Response, most_bytes: int) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > most_bytes:
            raise ImageError("too many bytes")
    # Object stores send what was uploaded compressed, whatever is asked. httpx would inflate it
    # without a bound.
    if response.headers.get("Content-Encoding", "").lower() not in ("gzip", "deflate"):
        return bytes(body)
    try:
        content = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, most_bytes + 1)
    except zlib.error:
        raise ImageError("not a readable image") from None
    if len(content) > most_bytes:
        raise ImageError("too many bytes")
    return content
