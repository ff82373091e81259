"""The child process that does a lane's work. It stays warm between jobs, and can be killed."""

import multiprocessing
import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil

from app.infra.queue import Lane
from recengine.memory import LIMIT_VARIABLE
from workers import memory

_MOST_IDLE_BYTES = 1 << 30
_SECONDS_TO_DIE = 3


class TaskProcess:
    def __init__(self, lane: Lane, most_bytes: int) -> None:
        self._lane, self.most_bytes = lane, most_bytes
        self._start()

    def _start(self) -> None:
        # Training refuses a model whose estimate is over the limit, before it starts.
        environment = os.environ | {LIMIT_VARIABLE: str(self.most_bytes)}
        # The tracker would report, outside the log's format, what it removes after a kill.
        environment.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
        self._pipe, theirs = multiprocessing.Pipe()
        # Its own process group lets one signal reach the processes that it starts in turn.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "workers.tasks", self._lane, str(theirs.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[theirs.fileno()],
            process_group=0,
            # torch reads it once, on import. Threads that spin on busy cores are many times slower.
            env={"OMP_WAIT_POLICY": "PASSIVE"} | environment,
        )
        theirs.close()
        self._is_idle = True

    def start_task(self, lease_token: str) -> None:
        self.rest()
        self._is_idle = False
        with suppress(OSError):  # `has_finished` notices a dead process
            self._pipe.send_bytes(lease_token.encode())

    def has_finished(self, wait_seconds: float) -> bool:
        """Also true if the process has died."""
        if not self._pipe.poll(wait_seconds):
            return self._process.poll() is not None
        with suppress(EOFError, OSError):
            self._pipe.recv_bytes()
            self._is_idle = True
        return True

    def is_too_large(self) -> bool:
        return memory.held_by(self._process.pid) > self.most_bytes

    def rest(self, start_again: bool = True) -> None:
        """Replace the process if it is dead, still working, or holding on to much memory."""
        is_sound = self._is_idle and self._process.poll() is None
        if not is_sound or psutil.Process(self._process.pid).memory_info().rss > _MOST_IDLE_BYTES:
            self.kill()
            if start_again:
                self._start()

    def kill(self) -> None:
        if self._pipe.closed:
            return
        # SIGTERM spares the tracker that removes shared memory once the others are gone.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGTERM)
        try:
            self._process.communicate(timeout=_SECONDS_TO_DIE)
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._pipe.close()
