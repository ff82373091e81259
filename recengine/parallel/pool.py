"""The pool that trainers and the evaluator spread their work over, and its threaded form."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import TypeAlias, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from recengine.arrays import Array, aligned_zeros

Part = TypeVar("Part")
Result = TypeVar("Result")

# Asked again before each piece of work, so that a job can make room for another on its machine.
Cores: TypeAlias = Callable[[], int]


@cache
def usable_cores() -> int:
    """The CPUs that this process may use, given its affinity and any container quota."""
    return int(cpu_count())


@cache
def _native_libraries() -> ThreadpoolController:
    return ThreadpoolController()


@cache
def _helpers(_process: int) -> ThreadPoolExecutor:
    """Threads start when first needed and are kept. A forked child has none, so it gets its own."""
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="recengine")


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """BLAS threads spinning beside the pool's own would halve its speed."""
    with _native_libraries().limit(limits=1, user_api="blas"):
        yield


class Pool:
    """Runs work on threads. How work is cut never depends on `cores`, so neither do results."""

    def __init__(self, cores: Cores = usable_cores) -> None:
        self.cores = cores

    def zeros(self, *shape: int) -> Array:
        """A float32 array that every worker can write."""
        return aligned_zeros(*shape)

    def share(self, array: Array) -> Array:
        """The same values, in memory that every worker can read."""
        return array

    def map(self, work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
        threads = min(self.cores(), len(parts))
        if threads <= 1:
            return [work(part) for part in parts]
        results: dict[int, Result] = {}
        waiting = iter(range(len(parts)))

        def drain() -> None:
            try:
                for number in waiting:
                    results[number] = work(parts[number])
            finally:
                deque(waiting, maxlen=0)  # after an error, nobody starts another part

        helpers = [_helpers(os.getpid()).submit(drain) for _ in range(threads - 1)]
        try:
            drain()
        finally:
            wait(helpers)
        for helper in helpers:
            helper.result()
        return [results[number] for number in range(len(parts))]

    def close(self) -> None:
        """Release the workers. Arrays stay valid."""
