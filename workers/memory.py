"""How much memory one job may take."""

from contextlib import suppress
from pathlib import Path

import psutil

from app.infra.settings import Settings

_DEFAULT_SHARE = 0.8
_CONTAINERS_LIMIT = Path("/sys/fs/cgroup/memory.max")


def limit_of(settings: Settings) -> int:
    total = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # outside a container, or in one without a limit
        total = min(total, int(_CONTAINERS_LIMIT.read_text()))
    return settings.max_job_bytes or int(_DEFAULT_SHARE * total)


def held_by(pid: int) -> int:
    """With its descendants. Mapped files are left out, since the kernel can take those back."""
    held = 0
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in (parent, *parent.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                memory = process.memory_info()
                held += memory.rss - getattr(memory, "shared", 0)
    return held
