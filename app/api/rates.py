"""The public token's rate."""

import threading
import time

from app.errors import TooManyError

BURST_SECONDS = 5


class Rates:
    """A token bucket for each dataset, kept as the time at which it will be full again."""

    def __init__(self, per_second: float) -> None:
        self._per_second = per_second
        self._full_at: dict[int, float] = {}
        self._lock = threading.Lock()

    def take(self, dataset: int, count: int = 1, paid: int = 0) -> None:
        """Anything left admits the whole count, so that no batch is too large ever to pass."""
        with self._lock:
            now = time.monotonic()
            full_at = max(self._full_at.get(dataset, now) - paid / self._per_second, now)
            if full_at - now >= BURST_SECONDS:
                raise TooManyError(
                    f"The public token is over its limit of {self._per_second:,g} requests a second. "
                    "Try again shortly, or raise RECENGINE_PUBLIC_RATE."
                )
            self._full_at[dataset] = full_at + count / self._per_second
