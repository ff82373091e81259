"""How much memory there is, and how much of it this process may still take."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

LIMIT_VARIABLE = "RECENGINE_MAX_JOB_BYTES"
"""In the environment, so that the processes that run a search's trials inherit it."""
_CONTROL_GROUPS = Path("/sys/fs/cgroup")


def machine_memory() -> int:
    """In a container, its limit."""
    limits = [psutil.virtual_memory().total]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int((_CONTROL_GROUPS / name).read_text()))
    return int(min(limits))


def private_memory(process: psutil.Process) -> int:
    """Mapped files are left out, since the kernel can take those back."""
    memory = process.memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))


def free_memory() -> int:
    """What the machine has free, and no more than a container's or a job's limit leaves."""
    limit = int(os.environ.get(LIMIT_VARIABLE) or machine_memory())
    left = max(0, limit - private_memory(psutil.Process()))
    return int(min(psutil.virtual_memory().available, left))
