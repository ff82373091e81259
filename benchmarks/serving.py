"""Requests a second and latency over HTTP, beside FastAPI around implicit. Needs wrk and two cores.

The API process has the first core and wrk the second. Jobs, PostgreSQL and Redis may use both.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode

import httpx
import numpy as np
import pyarrow as pa
import pyarrow.csv
import scipy.sparse as sp
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

from benchmarks.matrices import NAMES, load_matrix
from tests.service.deployments import Deployment, Postgres, eventually, free_port
from tests.service.shops import Shop

FACTORS, ALPHA, REGULARIZATION, ITERATIONS = 64, 20, 10, 5
ROUNDS = 5
RULES = {
    "filter": "'price' < 50 and \"tag3\" not in 'tags'",
    "booster": "if 'price' < 10 then 1.5 else 1",
}


def as_csv(**columns):
    text = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns), text)
    return text.getvalue().to_pybytes()


def pin(pid, core):
    for thread in Path(f"/proc/{pid}/task").iterdir():
        os.sched_setaffinity(int(thread.name), {core})


class Load:
    def __init__(self, url, shape, seconds, key=""):
        self.url, self.shape, self.seconds, self.key = url, shape, seconds, key

    def run(self, path, *body, seconds, connections):
        script = Path(__file__).with_suffix(".lua")
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s", "-s", script]
        command = ["taskset", "-c", "1", "wrk", *options, "-H", f"Authorization: Bearer {self.key}"]
        command += [self.url, "--", *self.shape, path, *body]
        output = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
        return map(float, output.stdout.splitlines()[-1].split())

    def measure(self, path, *body, connections=16):
        self.run(path, *body, seconds=1, connections=connections)
        return list(self.run(path, *body, seconds=self.seconds, connections=connections))

    def report(self, name, path, *body, connections=16):
        show(name, *self.measure(path, *body, connections=connections))


def show(name, rate, p50, p99, failed):
    print(f"{name:44}{rate:7,.0f}/s  p50 {p50:6.2f} ms  p99 {p99:6.2f} ms  failed {failed:.0f}")


@contextmanager
def baseline_server(matrix, folder):
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(FACTORS, REGULARIZATION, 1 + ALPHA, iterations=1)
        model.fit(matrix, show_progress=False)  # it scans every item, however well it is trained
    model.save(folder / "model.npz")
    sp.save_npz(folder / "matrix.npz", matrix, compressed=False)
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "benchmarks.serving_baseline:app"]
    command += ["--port", str(port), "--log-level", "error", "--no-access-log"]
    environment = os.environ | {"BASELINE_FOLDER": str(folder), "OPENBLAS_NUM_THREADS": "1"}
    url = f"http://127.0.0.1:{port}"

    def is_up():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/docs", trust_env=False)

    with subprocess.Popen(command, env=environment) as server:
        try:
            eventually(is_up)
            pin(server.pid, 0)
            yield url
        finally:
            server.terminate()


def fill(shop, matrix):
    rng, (users, items) = np.random.default_rng(0), matrix.shape
    tags = [f"tag{a}|tag{b}" for a, b in rng.integers(0, 30, (items, 2))]
    catalogue = as_csv(
        item_id=np.arange(items), price=rng.uniform(1, 100, items).round(2), tags=tags
    )
    pairs = matrix.tocoo()
    events = as_csv(user_id=pairs.row, item_id=pairs.col)
    params = {"factors": FACTORS, "alpha": ALPHA, "regularization": REGULARIZATION}
    params |= {"regularization_mode": "constant", "iterations": ITERATIONS}
    for name, step in (
        (f"import {items:,} items", lambda: shop.upload(catalogue, kind="items")),
        (f"import {matrix.nnz:,} events", lambda: shop.upload(events)),
        ("training job", lambda: shop.train({"algorithm": "als", "params": params})),
    ):
        started = time.perf_counter()
        step()
        print(f"{name:44}{time.perf_counter() - started:7.1f} s")
    if shop.counts()[0] < users:  # generated users without events
        shop.upload(as_csv(user_id=np.arange(users)), kind="users")
    return events


def measure(deployment, matrix, seconds, baseline_url):
    shop = Shop(deployment.api)
    events = fill(shop, matrix)
    pin(deployment.processes[-1].pid, 0)
    load = Load(str(deployment.api.base_url), matrix.shape, seconds, deployment.key)
    to_user = f"/{shop.id}/recomms/users/USER/items/?count=10"
    shop.for_user("0", **RULES)
    # The machine's speed drifts, so the two take turns.
    baseline = Load(baseline_url, matrix.shape, seconds)
    rounds = np.array([[side.measure(to_user) for side in (baseline, load)] for _ in range(ROUNDS)])
    for name, figures in zip(("baseline", "items to user"), rounds.swapaxes(0, 1), strict=True):
        show(name, *np.median(figures[:, :3], axis=0), figures[:, 3].sum())
    ratios = rounds[:, 1, 0] / rounds[:, 0, 0]
    print(f"{'':44}{np.median(ratios):7.2f} times the baseline; by round {ratios.round(2)}")
    load.report("  one connection", to_user, connections=1)
    load.report("  with a filter and a booster", f"{to_user}&{urlencode(RULES)}")
    load.report("items to item", f"/{shop.id}/recomms/items/ITEM/items/?count=10")
    view = f"/{shop.id}/detailviews/", '{"userId": "USER", "itemId": "ITEM"}'
    load.report("event writes", *view)

    def keep_importing(other):
        for _ in range(1 + 10_000_000 // matrix.nnz):
            job = other.submit_upload(events)
        return job

    jobs = [
        shop.submit("tuning", {"budget": {"trials": 1000}}),
        keep_importing(Shop(deployment.api)),
    ]
    eventually(lambda: shop.trials(jobs[0]))
    load.report("items to user, while tuning and importing", to_user)
    load.report("event writes, while tuning and importing", *view)
    if any(shop.job(job)["status"] not in ("queued", "running") for job in jobs):
        print("The jobs ended before the last two measurements did.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("matrix", choices=NAMES)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--seconds", type=int, default=3)
    arguments = parser.parse_args()
    matrix = load_matrix(arguments.matrix, arguments.folder)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        baseline = stack.enter_context(baseline_server(matrix, folder))
        postgres = stack.enter_context(closing(Postgres())) if arguments.postgres else None
        deployment = stack.enter_context(closing(Deployment(folder, postgres)))
        measure(deployment.start(), matrix, arguments.seconds, baseline)


if __name__ == "__main__":
    main()
