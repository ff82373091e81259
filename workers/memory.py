"""How much memory one job may take."""

from contextlib import suppress

import psutil

from app.infra.settings import Settings
from app.services.memory import machine_memory

_DEFAULT_SHARE = 0.8


def limit_of(settings: Settings) -> int:
    return settings.max_job_bytes or int(_DEFAULT_SHARE * machine_memory())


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
