"""An import's time and memory, beside the database's own bulk load. Needs sqlite3 or psql.

The file has the matrix's events in the order of random times, as a shop's log would. The bulk load
gets the rows that the import stored, already numbered and in the order of each table's key.
"""

import argparse
import http.client
import json
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmarks.bulk_load import bulk_load, write_csv, write_tables
from tests.service.deployments import Deployment, Postgres
from tests.service.shops import Shop, succeeded, two_tastes

A_YEAR = 1_700_000_000, 1_731_536_000


def write_files(matrix, folder):
    pairs, rng = matrix.tocoo(), np.random.default_rng(0)
    times = rng.integers(*A_YEAR, pairs.nnz)
    log = np.argsort(times)
    columns = {"user_id": pairs.row[log], "item_id": pairs.col[log], "timestamp": times[log]}
    write_csv(folder / "upload.csv", **columns)
    write_tables(folder, pairs.row, pairs.col, times)


class Traffic:
    """Callers who each send a request, and then rest."""

    def __init__(self, shop, callers, rest):
        self._shop, self._rest, self._is_over = shop, rest, False
        self._threads = ThreadPoolExecutor(2 * callers)
        self._started = time.perf_counter()
        self._callers = {
            name: [self._threads.submit(self._call, name, number) for number in range(callers)]
            for name in ("event writes", "recommendations")
        }

    def _call(self, name, number):
        api, seconds = self._shop.api, []
        headers = {"authorization": api.headers["authorization"]}
        with closing(http.client.HTTPConnection(api.base_url.host, api.base_url.port)) as client:
            while not self._is_over:
                user, started = f"live-{number}-{len(seconds) // 5}", time.perf_counter()
                if name == "event writes":
                    event = json.dumps({"userId": user, "itemId": "A1", "cascadeCreate": True})
                    client.request("POST", f"/{self._shop.id}/detailviews/", event, headers)
                else:
                    path = f"/{self._shop.id}/recomms/users/a{len(seconds) % 30}/items/?count=10"
                    client.request("GET", path, headers=headers)
                response = client.getresponse()
                assert response.read(), response.status
                assert response.status == 200, response.status
                seconds.append(time.perf_counter() - started)
                time.sleep(self._rest)
        return seconds

    def report(self):
        self._is_over, lasted = True, time.perf_counter() - self._started
        for name, callers in self._callers.items():
            waits = np.concatenate([caller.result() for caller in callers]) * 1000
            p50, p99, longest = np.percentile(waits, [50, 99, 100])
            print(
                f"  {name:16}{len(waits) / lasted:6,.0f}/s  p50 {p50:.1f} ms  p99 {p99:.0f} ms  "
                f"longest {longest:.0f} ms"
            )


def peak_megabytes(deployment):
    """Of the process that imports. On SQLite it includes the mapped pages of the database."""
    [process] = deployment.descendants("workers.tasks imports")
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def timed(name, start_job, deployment, shop, arguments, bulk_seconds):
    traffic, started = Traffic(shop, arguments.callers, arguments.rest), time.perf_counter()
    try:
        job = shop.job(start_job(), wait=290)
        seconds = time.perf_counter() - started
        print(
            f"{name:18}{seconds:6.1f} s, {seconds / bulk_seconds:.2f} times the bulk load; "
            f"peak so far {peak_megabytes(deployment):,.0f} MB"
        )
    finally:
        traffic.report()
    succeeded(job)
    return job


def measure(deployment, upload, events, arguments, bulk_seconds):
    shop = Shop(deployment.api)
    shop.upload(two_tastes(users=2000))
    shop.train()

    def send():
        with upload.open("rb") as file:
            return shop.submit_upload(iter(lambda: file.read(1 << 20), b""))

    job = timed("import", send, deployment, shop, arguments, bulk_seconds)
    assert job["result"]["stored"] == events
    if arguments.again:
        job = timed("the same again", send, deployment, shop, arguments, bulk_seconds)
        assert job["result"]["repeated"] == events
    if arguments.undo:
        undo = partial(shop.api.ok, "POST", f"{shop.path}/imports/{job['id']}/undo")
        timed("undo", undo, deployment, shop, arguments, bulk_seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("matrix", type=Path, help="a .npz file of benchmarks.generate_matrices")
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--users", type=int, help="take only this many")
    parser.add_argument("--callers", type=int, default=4, help="of each kind of request")
    parser.add_argument(
        "--rest", type=float, default=0.02, help="seconds between a caller's requests"
    )
    parser.add_argument("--again", action="store_true", help="then import the same file again")
    parser.add_argument("--undo", action="store_true", help="then undo the last import")
    arguments = parser.parse_args()
    matrix = sp.load_npz(arguments.matrix).tocsr()[: arguments.users]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(closing(Postgres())) if arguments.postgres else None
        write_files(matrix, folder)
        os.sync()
        bulk_seconds = bulk_load(folder, postgres)
        print(f"{'bulk load':18}{bulk_seconds:6.1f} s for {matrix.nnz:,} events")
        os.sync()
        deployment = stack.enter_context(closing(Deployment(folder, postgres)))
        measure(deployment.start(), folder / "upload.csv", matrix.nnz, arguments, bulk_seconds)


if __name__ == "__main__":
    main()
