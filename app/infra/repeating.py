"""An API process's periodic work."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

logger = logging.getLogger(__name__)


@contextmanager
def repeating(work: Callable[[], None], seconds: float) -> Iterator[None]:
    """On a thread of its own, and once more at the end."""
    stopped = threading.Event()

    def repeat() -> None:
        is_last = False
        while not is_last:
            is_last = stopped.wait(seconds)
            try:
                work()
            except Exception:
                logger.exception("%s failed, and will be tried again", work.__qualname__)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
