"""Things made from a whole dataset. On large data they lag behind live writes, never behind imports."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from app.errors import ServiceError
from app.services.memory import Part
from app.services.service import Service, Session, State

T = TypeVar("T")

# Loading is never put off if it is this quick; otherwise it gets at most a tenth of the time.
_INSTANT_SECONDS = 0.02
_REST_FACTOR = 10
_LONGEST_WAIT_SECONDS = 0.25

_refreshing = threading.Lock()


@dataclass(frozen=True)
class _Loaded(Generic[T]):
    value: T
    state: State
    seconds: float
    ended_at: float

    @property
    def is_resting(self) -> bool:
        rested_at = self.ended_at + self.seconds * _REST_FACTOR
        return self.seconds > _INSTANT_SECONDS and time.monotonic() < rested_at


@dataclass(frozen=True, eq=False)
class Lagging(Generic[T]):
    load: Callable[[Session], T]
    revision: Callable[[State], int]
    """The change counter of what `load` reads."""
    parts_of: Callable[[T], Sequence[Part]]

    def current(self, session: Session, may_wait: bool = False) -> T:
        def is_fresh(known: _Loaded[T]) -> bool:
            if known.state.published_import < session.state.published_import:
                return False
            if self.revision(known.state) >= self.revision(session.state) or known.is_resting:
                return True
            if known.seconds < _LONGEST_WAIT_SECONDS or may_wait:
                return False
            if _refreshing.acquire(blocking=False):
                arguments = session.service, session.key
                threading.Thread(target=self._refresh, args=arguments, daemon=True).start()
            return True

        def build(_: _Loaded[T] | None) -> _Loaded[T]:
            started, state = time.monotonic(), session.state
            return _Loaded(self.load(session), state, time.monotonic() - started, time.monotonic())

        return session.service.memory.get(
            (self, session.key), is_fresh, build, lambda known: self.parts_of(known.value)
        ).value

    def _refresh(self, service: Service, dataset: int) -> None:
        try:
            with suppress(ServiceError), service.open(dataset) as session:
                self.current(session, may_wait=True)
        finally:
            _refreshing.release()
