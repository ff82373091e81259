"""Worker processes, and a pool of them over shared memory (the thesis's scheme)."""

import math
import shutil
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from joblib.externals.loky import ProcessPoolExecutor, process_executor
from joblib.externals.loky.backend import resource_tracker

from recengine.arrays import Array
from recengine.parallel.pool import Cores, Part, Pool, Result

_SHARED_MEMORY = Path("/dev/shm")
_SMALL_SHARED_MEMORY_BYTES = 2 << 30
_ONE_BLAS_THREAD = dict.fromkeys(["OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")

# The file behind each shared array, by the array's id. Its pool keeps the array alive.
_FILES: dict[int, Path] = {}


def start_workers(count: int, **options: Any) -> ProcessPoolExecutor:
    """Loky starts fresh interpreters: it never forks, and never runs the caller's script again."""
    return ProcessPoolExecutor(count, initializer=_allow_growth, env=_ONE_BLAS_THREAD, **options)


def _allow_growth() -> None:
    """Loky takes 300 MB of newly mapped data for a leak and restarts the worker. It has no option."""
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf


class SharedFolder:
    """For files that workers map. It is removed even if this process is killed."""

    def __init__(self) -> None:
        # Containers get 64 MB of /dev/shm, and writing past its end kills the process.
        roomy = (
            _SHARED_MEMORY.is_dir()
            and shutil.disk_usage(_SHARED_MEMORY).free > _SMALL_SHARED_MEMORY_BYTES
        )
        self.path = Path(
            tempfile.mkdtemp(prefix="recengine-", dir=_SHARED_MEMORY if roomy else None)
        )
        resource_tracker.register(str(self.path), "folder")

    def remove(self) -> None:
        shutil.rmtree(self.path)
        resource_tracker.unregister(str(self.path), "folder")


@cache
def _attach(path: Path, dtype: str, shape: tuple[int, ...]) -> Array:
    return np.asarray(np.memmap(path, dtype, "r+", shape=shape))


def _pickle_array(array: Array) -> Any:
    if id(array) not in _FILES:
        return array.__reduce__()
    return _attach, (_FILES[id(array)], array.dtype.str, array.shape)


class ProcessPool(Pool):
    """Arrays from `zeros` and `share` reach the workers by name; everything else is copied."""

    def __init__(self, cores: Cores) -> None:
        super().__init__(cores)
        self._folder = SharedFolder()
        self._arrays: list[Array] = []
        self._executor = start_workers(cores(), job_reducers={np.ndarray: _pickle_array})

    def zeros(self, *shape: int) -> Array:
        return self._create(np.dtype(np.float32), shape)

    def share(self, array: Array) -> Array:
        shared = self._create(array.dtype, array.shape)
        shared[...] = array
        return shared

    def map(self, work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
        # One message a worker, since each costs about as much as a small part does.
        workers = min(self.cores(), len(parts))
        shares = [self._executor.submit(_run, work, parts[n::workers]) for n in range(workers)]
        results = [share.result() for share in shares]
        return [results[n % workers][n // workers] for n in range(len(parts))]

    def close(self) -> None:
        self._executor.shutdown(kill_workers=True)
        while self._arrays:
            del _FILES[id(self._arrays.pop())]
        self._folder.remove()

    def _create(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
        if not math.prod(shape):
            return np.zeros(shape, dtype)
        path = self._folder.path / str(len(self._arrays))
        array = np.asarray(np.memmap(path, dtype, "w+", shape=shape))
        self._arrays.append(array)
        _FILES[id(array)] = path
        return array


def _run(work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    return [work(part) for part in parts]
