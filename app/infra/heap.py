"""Giving freed memory back to the system."""

import ctypes
import gc
import platform

import pyarrow as pa

_M_ARENA_MAX = -8  # from glibc's malloc.h
_ARROW_POOL = pa.default_memory_pool()  # some of its kernels use this whichever is set


def share_one_heap() -> None:
    """For a process whose threads take turns at large, short-lived work.

    glibc and Arrow each keep a heap for every thread, which stays as large as that thread's largest
    task. So the process would grow until each thread had met each kind of task.
    """
    pa.set_memory_pool(pa.system_memory_pool())
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def release_unused() -> None:
    """Between jobs. Python collects by counting objects, so a cycle of a few that holds a whole
    dataset could otherwise outlast dozens of jobs."""
    gc.collect()
    trim()


def trim() -> None:
    _ARROW_POOL.release_unused()
    pa.system_memory_pool().release_unused()  # trims malloc's heap, whoever freed its blocks
