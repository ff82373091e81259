"""Short work runs on the event loop, which saves a thread hop. Anything longer must leave it."""

import asyncio


class NeedsThreadError(Exception):
    """Start this work again on a thread. It is raised before anything has changed."""


def is_on_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def leave_loop() -> None:
    """Call this before slow work."""
    if is_on_loop():
        raise NeedsThreadError
