"""Short work runs on the event loop, which saves a thread hop. Anything longer must leave it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_on_loop = ContextVar("on_loop", default=False)


class NeedsThreadError(Exception):
    """Start this work again on a thread. It is raised before anything has changed."""


@contextmanager
def on_loop() -> Iterator[None]:
    token = _on_loop.set(True)
    try:
        yield
    finally:
        _on_loop.reset(token)


def is_on_loop() -> bool:
    return _on_loop.get()


def leave_loop() -> None:
    """Call this before slow work."""
    if _on_loop.get():
        raise NeedsThreadError
