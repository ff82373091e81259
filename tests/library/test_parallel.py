import multiprocessing
import os
import threading
from contextlib import closing

import numpy as np
import pytest
from joblib.externals.loky import process_executor
from threadpoolctl import threadpool_info, threadpool_limits

from recengine import Dataset, train
from recengine.algorithms.als import ALS
from recengine.parallel.pool import Pool
from recengine.parallel.processes import ProcessPool
from recengine.training import fit

MANY_PARTS = Dataset.from_matrix(np.random.default_rng(0).random((2000, 400)) < 0.2)


def blas_threads():
    return {found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"}


@pytest.mark.parametrize("kind", [Pool, ProcessPool])
def test_a_pool_writes_shared_arrays_keeps_order_and_passes_errors_on(kind):
    with closing(kind(lambda: 2)) as pool:
        source, target = pool.share(np.arange(7)), pool.zeros(7)

        def double(number):
            target[number] = 2 * source[number]
            return -number

        assert pool.map(double, range(7)) == [0, -1, -2, -3, -4, -5, -6]
        with pytest.raises(IndexError):
            pool.map(double, range(9))
    assert target.tolist() == [0, 2, 4, 6, 8, 10, 12]


def test_a_worker_that_maps_a_large_array_is_not_restarted():
    with closing(ProcessPool(lambda: 1)) as pool:
        small = pool.zeros(1)
        large = pool.zeros(320, 1 << 18)

        def worker_after_reading(array):
            def read(_):
                process_executor._MEMORY_LEAK_CHECK_DELAY = 0
                return os.getpid() + int(array.max())

            return pool.map(read, [0])[0]

        assert len({worker_after_reading(array) for array in (small, large, small)}) == 1


def test_a_pool_follows_the_cores_that_it_is_given_now():
    cores = 3
    pool = Pool(lambda: cores)

    def threads_used():
        together = threading.Barrier(cores, timeout=30)
        return len(set(pool.map(lambda _: (together.wait(), threading.get_ident())[1], range(12))))

    assert threads_used() == 3
    cores = 1
    assert threads_used() == 1


def test_blas_has_one_thread_during_training_and_its_own_number_afterwards():
    during = []
    with threadpool_limits(2, "blas"):
        params = ALS.parse({"factors": 4, "iterations": 1})
        fit(
            MANY_PARTS,
            ALS,
            params,
            0,
            lambda: 2,
            on_progress=lambda _: during.append(blas_threads()),
        )
        assert (during, blas_threads()) == ([{1}], {2})


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_process_forked_after_threaded_training_can_train_too():
    def train_on_threads():
        train(MANY_PARTS, factors=4, iterations=1, threads=2)

    train_on_threads()
    child = multiprocessing.get_context("fork").Process(target=train_on_threads)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
