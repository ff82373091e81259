"""Whether this process has been asked to stop. Uvicorn tells an application only at the very end."""

import signal
import threading
from functools import partial
from typing import Any

STOPPING = threading.Event()


def notice_signals() -> None:
    """Call it once uvicorn has installed its own handlers, which still run."""

    def notice(uvicorns: Any, *arguments: Any) -> None:
        STOPPING.set()
        uvicorns(*arguments)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, partial(notice, signal.getsignal(number)))
