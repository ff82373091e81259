"""What a process remembers about datasets between requests."""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from app.infra.event_loop import leave_loop

T = TypeVar("T")

_IDLE_SECONDS = 3600


@dataclass
class _Slot:
    value: Any = None
    used_at: float = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


class Memory:
    def __init__(self) -> None:
        self._slots: dict[Hashable, _Slot] = {}

    def get(
        self,
        name: Hashable,
        is_fresh: Callable[[T], bool],
        build: Callable[[T | None], T],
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
            return value

    def forget_idle(self) -> None:
        """This is how deleted datasets and replaced models leave memory."""
        for name, slot in list(self._slots.items()):
            if slot.used_at < time.monotonic() - _IDLE_SECONDS:
                self._slots.pop(name, None)
