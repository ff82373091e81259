"""The time and peak memory of a call. It reads /proc, so it needs Linux."""

import ctypes
import gc
import os
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

ENOUGH_SECONDS, ENOUGH_CALLS = 0.2, 100


class Memory(NamedTuple):
    """In megabytes, of one process."""

    added: float
    peak: float


def peak_megabytes(pid):
    """Zero for a process that has ended."""
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    return 0


def reset_peak(pid):
    with suppress(OSError):
        Path(f"/proc/{pid}/clear_refs").write_text("5")
    return peak_megabytes(pid)


def own_process():
    """Its pid, after giving back what earlier rows freed, which would hide the next one's need."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    return os.getpid()


def run_command(*words, **options):
    """Its memory is watched, since the figure that the kernel gives at exit includes the parent's."""
    with tempfile.TemporaryFile() as errors:
        command = subprocess.Popen(
            list(map(str, words)), stdout=subprocess.DEVNULL, stderr=errors, **options
        )
        peak = 0
        while command.poll() is None:
            time.sleep(0.003)
            peak = max(peak, peak_megabytes(command.pid))
        errors.seek(0)
        assert command.returncode == 0, errors.read().decode()
    return Memory(peak, peak)


def measure(call, pids=(), once=False):
    """The median seconds, and the memory of the process that grew most.

    A quick call is repeated, unless `once`. A call that starts a process returns its `Memory`.
    """
    before, seconds, memories = {pid: reset_peak(pid) for pid in pids}, [], [Memory(0, 0)]
    while not seconds or not (once or _is_enough(seconds)):
        started = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - started)
        memories += [result] if isinstance(result, Memory) else []
        del result
    peaks = {pid: peak_megabytes(pid) for pid in pids}
    memories += [Memory(peak - before[pid], peak) for pid, peak in peaks.items()]
    return statistics.median_low(seconds), max(memories)


def _is_enough(seconds):
    """The first call may have loaded something, so it counts only if it was long."""
    return seconds[0] > 5 * ENOUGH_SECONDS or (
        sum(seconds[1:]) > ENOUGH_SECONDS or len(seconds) > ENOUGH_CALLS
    )
