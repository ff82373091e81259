"""Serving requests in groups: whoever arrives while one group is served joins the next."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from contextvars import Context
from typing import Generic, TypeVar

Name = TypeVar("Name", bound=Hashable)
T = TypeVar("T")


class Lines(Generic[Name, T]):
    """`serve` takes a line's name and all who wait in it, and must not raise."""

    def __init__(self, serve: Callable[[Name, list[T]], Awaitable[None]]) -> None:
        self._serve = serve
        self._waiting: dict[Name, list[T]] = {}
        self._tasks: dict[Name, asyncio.Task[None]] = {}  # the loop would not keep them alive

    def join(self, name: Name, member: T) -> None:
        self._waiting.setdefault(name, []).append(member)
        if name not in self._tasks:
            # It serves many, so its log lines must not carry the first one's request id.
            self._tasks[name] = asyncio.create_task(self._drain(name), context=Context())

    async def _drain(self, name: Name) -> None:
        try:
            while group := self._waiting.pop(name, None):
                await self._serve(name, group)
        finally:
            del self._tasks[name]
