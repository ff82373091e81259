"""How much memory one job may take."""

from contextlib import suppress

import psutil

from app.infra.settings import Settings
from recengine.memory import machine_memory, private_memory

_DEFAULT_SHARE = 0.8


def limit_of(settings: Settings) -> int:
    return settings.max_job_bytes or int(_DEFAULT_SHARE * machine_memory())


def held_by(pid: int) -> int:
    """With its descendants."""
    held = 0
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in (parent, *parent.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                held += private_memory(process)
    return held
