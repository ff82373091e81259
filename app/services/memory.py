"""What a process remembers about datasets between requests."""

import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import psutil

from app.infra.event_loop import leave_loop

T = TypeVar("T")

_IDLE_SECONDS = 3600


def machine_memory() -> int:
    """In a container, its limit."""
    limits = [psutil.virtual_memory().total]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return int(min(limits))


@dataclass
class _Slot:
    value: Any = None
    used_at: float = 0
    size: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


class Memory:
    def __init__(self, budget: int | None = None) -> None:
        """The budget is in bytes, and is shared by the values that state their size."""
        self._budget = machine_memory() // 4 if budget is None else budget
        self._slots: dict[Hashable, _Slot] = {}

    def get(
        self,
        name: Hashable,
        is_fresh: Callable[[T], bool],
        build: Callable[[T | None], T],
        size_of: Callable[[T], int] | None = None,
    ) -> T:
        """The remembered value, or else one built from it by one thread while the others wait."""
        slot = self._slots.get(name) or self._slots.setdefault(name, _Slot())
        slot.used_at = time.monotonic()
        value: T | None = slot.value
        if value is not None and is_fresh(value):
            return value
        leave_loop()
        with slot.lock:
            value = slot.value
            if value is None or not is_fresh(value):
                value = slot.value = build(value)
                if size_of is not None:
                    slot.size = size_of(value)
                    self._make_room(slot)
            return value

    def _make_room(self, newest: _Slot) -> None:
        """The least recently used go first. The newest stays, even if it is too large alone."""
        sized = [(name, slot) for name, slot in list(self._slots.items()) if slot.size]
        excess = sum(slot.size for _, slot in sized) - self._budget
        for name, slot in sorted(sized, key=lambda pair: pair[1].used_at):
            if excess > 0 and slot is not newest:
                self._slots.pop(name, None)
                excess -= slot.size

    def peek(self, name: Hashable) -> Any:
        """The value or None. This does not count as a use."""
        slot = self._slots.get(name)
        return slot and slot.value

    def holds(self, name: Hashable) -> bool:
        """Also while its value is being built."""
        return name in self._slots

    def forget(self, name: Hashable) -> None:
        self._slots.pop(name, None)

    def forget_idle(self, seconds: float = _IDLE_SECONDS) -> None:
        """This is how deleted datasets and unused models leave memory."""
        for name, slot in list(self._slots.items()):
            if slot.used_at < time.monotonic() - seconds:
                self._slots.pop(name, None)
