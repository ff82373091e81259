"""A least-recently-used cache that threads can share, bounded in bytes."""

import threading
from collections.abc import Hashable
from operator import itemgetter
from typing import Generic, TypeVar

from cachetools import LRUCache

Value = TypeVar("Value")

_BYTES_PER_ENTRY = 1000  # the objects around a value, so that tiny values are bounded too


class Cache(Generic[Value]):
    def __init__(self, max_bytes: int) -> None:
        self._entries: LRUCache[Hashable, tuple[Value, int]] = LRUCache(max_bytes, itemgetter(1))
        self._lock = threading.Lock()

    @property
    def nbytes(self) -> int:
        return int(self._entries.currsize)

    def get(self, key: Hashable) -> Value | None:
        with self._lock:
            entry = self._entries.get(key)
        return entry[0] if entry else None

    def put(self, key: Hashable, value: Value, nbytes: int) -> None:
        """`nbytes` covers the key too. A value larger than the whole cache is not kept."""
        nbytes += _BYTES_PER_ENTRY
        if nbytes <= self._entries.maxsize:
            with self._lock:
                self._entries[key] = value, nbytes
