"""Bounds on what one expression may cost. Sizes are checked before the memory is taken."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from recengine.reql.errors import ReqlError

Step = TypeVar("Step")

MAX_CHARACTERS = 1_000_000
MAX_TOKENS = 10_000
MAX_DEPTH = 64
MAX_COLLECTION_DEPTH = 8

MAX_SECONDS = 3.0
MAX_HELD_BYTES = 2**29
MAX_ELEMENTS = 10_000_000
MAX_TEXT_BYTES = 2**27
MAX_PYTHON_VALUES = 2_000_000

MAX_PATTERN_CHARACTERS = 5000
MAX_PATTERN_STEPS = 100_000_000
MAX_SEPARATOR_CHARACTERS = 32

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


def check(amount: float, limit: int, what: str, position: int | None = None) -> None:
    if amount > limit:
        raise ReqlError(f"Too many {what}: the limit is {limit:,}. Simplify it.", position)


def check_elements(count: float) -> None:
    check(count, MAX_ELEMENTS, "elements in an intermediate result")


def check_text(size: float) -> None:
    check(size, MAX_TEXT_BYTES, "bytes of text in an intermediate result")


@contextmanager
def time_limit() -> Iterator[None]:
    """Counts this thread's processor time, so that a busy machine fails no expression."""
    token = _deadline.set(time.thread_time() + MAX_SECONDS)
    try:
        yield
    finally:
        _deadline.reset(token)


def check_time() -> None:
    if time.thread_time() > _deadline.get():
        raise ReqlError(f"Evaluation takes more than {MAX_SECONDS:g} seconds. Simplify it.")


def timed(steps: Iterable[Step]) -> Iterator[Step]:
    """For a loop whose length the expression decides: looks at the clock before each step."""
    for step in steps:
        check_time()
        yield step
