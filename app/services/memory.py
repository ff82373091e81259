"""What a process remembers about datasets between requests."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from app.infra import heap
from app.infra.event_loop import leave_loop
from recengine.memory import machine_memory

T = TypeVar("T")

_IDLE_SECONDS = 3600


class Part(Protocol):
    """Something large that a value holds. Values may share one, which then counts once."""

    @property
    def nbytes(self) -> int: ...


@dataclass
class _Slot:
    value: Any = None
    used_at: float = 0
    parts: Sequence[Part] = ()
    lock: threading.Lock = field(default_factory=threading.Lock)


class Memory:
    def __init__(self, budget: int | None = None) -> None:
        """The budget is in bytes, and is shared by the values that state their parts."""
        self.budget = machine_memory() // 4 if budget is None else budget
        self._slots: dict[Any, _Slot] = {}

    def get(
        self,
        name: Hashable,
        is_fresh: Callable[[T], bool],
        build: Callable[[T | None], T],
        parts_of: Callable[[T], Sequence[Part]] | None = None,
    ) -> T:
        """The remembered value, or else one built from it by one thread while the others wait.

        The name of a value with parts is a tuple that starts with its kind and its dataset.
        """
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
                if parts_of is not None:
                    slot.parts = parts_of(value)
                    self._make_room(name)
            return value

    def _make_room(self, newest: Any) -> None:
        """Other datasets' values go first, and then this one's other models.

        The rest stays even if it is too large, or each request would load again what the one before
        had pushed out.
        """
        slots = self._by_last_use()
        self._shrink(slots, lambda name: name[1] != newest[1])
        alike = {name: slot for name, slot in slots.items() if name[:2] == newest[:2]}
        self._shrink(alike, lambda name: name != newest)

    def _by_last_use(self) -> dict[Any, _Slot]:
        weighed = [(name, slot) for name, slot in list(self._slots.items()) if slot.parts]
        return dict(sorted(weighed, key=lambda pair: pair[1].used_at))

    def _shrink(self, slots: dict[Any, _Slot], may_go: Callable[[Any], bool]) -> None:
        """Until these slots fit the budget."""
        held = {name: {id(part): part for part in slot.parts} for name, slot in slots.items()}
        sizes = {id_: part.nbytes for parts in held.values() for id_, part in parts.items()}
        holders = Counter(id_ for parts in held.values() for id_ in parts)
        excess = sum(sizes.values()) - self.budget
        for name, parts in held.items():
            if excess > 0 and may_go(name):
                self.forget(name)
                holders.subtract(parts.keys())
                excess -= sum(sizes[id_] for id_ in parts if not holders[id_])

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
                self.forget(name)

    def tidy(self) -> None:
        """Call it every few seconds: caches within the values fill after these were weighed."""
        self.forget_idle()
        if slots := self._by_last_use():
            self._make_room(next(reversed(slots)))
        heap.trim()
