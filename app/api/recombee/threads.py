"""A dataset that is locked or flooded must leave threads and connections to the others."""

import asyncio
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakValueDictionary

from starlette.concurrency import run_in_threadpool

from app.errors import UnavailableError

T = TypeVar("T")


class Threads:
    """Each dataset may use `count` at once. Further requests wait on the loop, for up to `seconds`."""

    def __init__(self, count: int, seconds: float) -> None:
        self._count, self._seconds = count, seconds
        self._free: WeakValueDictionary[int, asyncio.Semaphore] = WeakValueDictionary()

    async def run(self, dataset: int, work: Callable[[], T]) -> T:
        free = self._free.setdefault(dataset, asyncio.Semaphore(self._count))
        try:
            async with asyncio.timeout(self._seconds):
                await free.acquire()
        except TimeoutError:
            raise UnavailableError(
                "Earlier requests to this dataset have not finished. Try again shortly."
            ) from None
        try:
            return await run_in_threadpool(work)
        finally:
            free.release()
