"""Breaks each part of a service in turn, under load, and checks that nothing is lost.

Needs PostgreSQL, Redis and SeaweedFS's `weed` on the PATH, and the right to mount a tmpfs. Every
server is its own, on loopback. It exits with 1 if a check fails.
"""

import argparse
import errno
import itertools
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/service"))

from deployments import Deployment, Postgres, eventually, free_port
from seaweed import AWS_ENVIRONMENT, Seaweed
from shops import Shop, ids

USERS, ITEMS, EVENTS, BUYERS = 3000, 2000, 30_000, 20
OUTAGE_SECONDS, PAUSE_SECONDS = 5, 0.04
TRAINING = {"algorithm": "als", "params": {"factors": 16}, "promote": "always"}
TUNING = {"algorithms": ["als"], "strategy": "random", "promote": "always", "parallelTrials": 1} | {
    "budget": {"seconds": 3},
    "space": {"factors": 16},
}


class Call(NamedTuple):
    kind: str
    began: float
    seconds: float
    status: int
    """0 if the connection failed."""
    model: str | None


class Traffic:
    """Two readers and two writers, and a record of all that the service acknowledged."""

    def __init__(self, deployment):
        self.shop, self.calls, self.jobs, self.faults = Shop(deployment.api), [], {}, []
        self._acknowledged, self._times = set(), itertools.count(1_700_000_000)
        # A new connection for each call, so that they spread over the processes.
        headers = dict(deployment.api.headers) | {"connection": "close"}
        self._client = httpx.Client(
            base_url=deployment.api.base_url, headers=headers, timeout=30, trust_env=False
        )
        rng = random.Random(0)
        rows = (
            f"u{rng.randrange(USERS)},i{int(ITEMS * rng.random() ** 2)}\n" for _ in range(EVENTS)
        )
        self.shop.upload("user,item\n" + "".join(rows))
        self.shop.train(TRAINING)
        self._stopping = threading.Event()
        steps = [self._read, self._write] * 2
        self._threads = [threading.Thread(target=self._repeat, args=(s,)) for s in steps]
        for thread in self._threads:
            thread.start()
        time.sleep(3)

    def _repeat(self, step):
        while not self._stopping.wait(PAUSE_SECONDS):
            step()

    def call(self, kind, method, path, **options):
        began, status, body = time.monotonic(), 0, None
        with suppress(httpx.TransportError):
            response = self._client.request(method, path, **options)
            status, body = response.status_code, response.json() if response.is_success else None
        model = body["modelId"] if body and kind == "read" else None
        self.calls.append(Call(kind, began, time.monotonic() - began, status, model))
        return body

    def _read(self):
        path = f"/{self.shop.id}/recomms/users/u{random.randrange(100)}/items/?count=10"
        if (answer := self.call("read", "GET", path)) and len(set(ids(answer))) != 10:
            self.faults.append(f"a short list: {answer}")

    def _write(self):
        user, moment = f"buyer{random.randrange(BUYERS)}", next(self._times)
        event = {"userId": user, "itemId": "i0", "timestamp": moment, "cascadeCreate": True}
        if self.call("write", "POST", f"/{self.shop.id}/purchases/", json=event):
            self._acknowledged.add(moment)

    def submit(self, kind, body):
        if job := self.call("job", "POST", f"{self.shop.path}/{kind}-jobs", json=body):
            self.jobs[job["id"]] = []
        return job

    def submit_import(self):
        moments = [next(self._times) for _ in range(50)]
        text = "user,item,quantity,timestamp\n" + "".join(f"buyer0,i1,1,{t}\n" for t in moments)
        if job := self.call("job", "POST", f"{self.shop.path}/imports", content=text):
            self.jobs[job["id"]] = moments

    def job(self, job_id):
        return self.call("look", "GET", f"/v1/jobs/{job_id}") or {"status": "unknown"}

    def wait_for_jobs(self):
        for job_id in self.jobs:
            while (job := self.job(job_id))["status"] in ("queued", "running", "unknown"):
                assert time.monotonic() < self.deadline, f"a job never ended: {job}"
                time.sleep(0.2)

    def close(self):
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def audit(self):
        self.shop.train(TRAINING)  # jobs work again, after a fault that failed some
        self.close()
        shop, ended = self.shop, {job_id: self.job(job_id) for job_id in self.jobs}
        for job_id, moments in self.jobs.items():
            self._acknowledged.update(moments if ended[job_id]["status"] == "succeeded" else [])
        stored = {
            event["timestamp"]
            for number in range(BUYERS)
            for event in shop.call("GET", f"/users/buyer{number}/purchases/")
        }
        models = {model["id"] for model in shop.api.ok("GET", f"{shop.path}/models")}
        whole = {model for model in models if len(ids(shop.for_user("u0", model=model))) == 10}
        served = {call.model for call in self.calls if call.kind == "read" and call.status == 200}
        lost, outcomes = self._acknowledged - stored, Counter(j["status"] for j in ended.values())
        print(f"{len(self._acknowledged):,} events acknowledged, {len(lost)} lost")
        print(f"{len(ended)} jobs: {dict(outcomes)}")
        for error in {job["error"] for job in ended.values() if job["error"]}:
            print(f"  {error}")
        print(f"{len(models)} models stored, {len(whole)} whole, {len(served)} served")
        statuses = Counter(call.status for call in self.calls if call.kind != "look")
        print(f"answers by status (0: no answer): {dict(statuses)}\n")
        checks = {
            "events were lost": lost,
            "a model is not whole": (models | served) - whole,
            "an answer was neither a success nor a 503": {c.status for c in self.calls}
            - {0, 200, 202, 503},
        }
        return self.faults + [name for name, found in checks.items() if found]

    def suffer(self, name, fault):
        """`fault` is a context in which something is broken. Times count from its end."""
        self.deadline = time.monotonic() + 120
        searching = self.submit("tuning", TUNING)["id"]
        eventually(lambda: (self.job(searching).get("activity") or {}).get("trials"))
        began = time.monotonic()
        with fault:
            self.submit_import()
            self.submit("training", TRAINING)
        ended = time.monotonic()
        self.wait_for_jobs()
        jobs_seconds = time.monotonic() - ended
        time.sleep(1)
        calls = defaultdict(list)
        for call in (call for call in list(self.calls) if call.began + call.seconds >= began):
            calls[call.kind].append(call)
        live = calls["read"] + calls["write"]
        back = max((c.began + c.seconds for c in live if c.status != 200), default=ended) - ended
        if any(calls[kind][-1].status != 200 for kind in ("read", "write")):
            self.faults.append(f"service did not return after: {name}")
        failed = "".join(
            f"{kind}s failed {sum(c.status not in (200, 202) for c in own)}/{len(own)}  "
            for kind in ("read", "write", "job")
            if (own := calls[kind])
        )
        slowest = max(call.seconds for call in live + calls["job"])
        print(
            f"{name:18}{failed}slowest {slowest:.2f} s  requests back in {max(back, 0):.1f} s  "
            f"jobs ended in {jobs_seconds:.1f} s",
            flush=True,
        )

    def promote(self):
        """To a kind of model that no process has served yet."""
        model = self.shop.train({"algorithm": "ease", "promote": "never"})
        began = time.monotonic()
        self.shop.api.ok("POST", f"{self.shop.path}/models/{model}/promote")
        time.sleep(4)
        reads = [call for call in list(self.calls) if call.kind == "read" and call.began > began]
        last_old = max((call.began for call in reads if call.model != model), default=began)
        failed = sum(call.status != 200 for call in reads)
        print(
            f"{'promotion':18}reads failed {failed}/{len(reads)}  "
            f"slowest {max(call.seconds for call in reads):.2f} s  "
            f"everywhere in {last_old - began:.1f} s"
        )
        if failed or reads[-1].model != model:
            self.faults.append("the promotion was not smooth")


@contextmanager
def outage(stop, start=lambda: None):
    stop()
    began = time.monotonic()
    yield
    time.sleep(max(0, began + OUTAGE_SECONDS - time.monotonic()))
    start()


@contextmanager
def killing(find):
    """Nothing here starts it again."""
    find().kill()
    yield


def kill_postgres(postgres):
    main = psutil.Process(int((postgres.folder / "postmaster.pid").read_text().split()[0]))
    family = [main, *main.children()]
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(family, timeout=0.1)


@contextmanager
def small_folder(path, megabytes):
    path.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", path], check=True)
    try:
        yield path
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


def full(folder):
    """Whatever the service frees meanwhile is taken too."""
    ballast, stopping = folder / "ballast", threading.Event()

    def fill():
        with ballast.open("ab", buffering=0) as file:
            try:
                while True:
                    file.write(bytes(1 << 16))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def keep_full():
        while not stopping.wait(0.02):
            fill()
        ballast.unlink()

    keeper = threading.Thread(target=keep_full, daemon=True)
    return outage(lambda: (fill(), keeper.start()), lambda: (stopping.set(), keeper.join()))


def many_hosts(folder):
    """An API host with two processes, and two workers. Each has a data folder of its own."""
    with ExitStack() as stack:
        postgres, store = (stack.enter_context(closing(kind())) for kind in (Postgres, Seaweed))
        disk = stack.enter_context(small_folder(folder / "hosts", 256))
        deployment = Deployment(folder, postgres, artifact_url=store.new_url())
        stack.callback(deployment.close)
        workers = {}
        for name in ("worker1", "worker2"):
            deployment.environment["RECENGINE_DATA_DIR"] = str(disk / name)
            workers[name] = psutil.Process(deployment.start_worker().pid)
        deployment.environment["RECENGINE_DATA_DIR"] = str(disk / "api")
        deployment.api = deployment.start_api(free_port(), "--processes", 2)
        server = psutil.Process(deployment.processes[-1].pid)
        traffic = stack.enter_context(closing(Traffic(deployment)))

        def busy_worker():
            def has_snapshot(name):
                return any((disk / name).glob("cache/*jobs*data"))

            return workers[next(filter(has_snapshot, workers))]

        def api_processes():
            return [p for p in server.children() if "spawn_main" in " ".join(p.cmdline())]

        traffic.promote()
        redis = deployment.redis
        for name, fault in {
            "worker": killing(busy_worker),
            "API process": killing(lambda: api_processes()[0]),
            "Redis": outage(redis.stop, redis.start),
            "PostgreSQL": outage(lambda: kill_postgres(postgres), postgres.start),
            "artifact store": outage(store.stop, store.start),
            "full data folders": full(disk),
        }.items():
            traffic.suffer(name, fault)
        if len(api_processes()) != 2:
            traffic.faults.append("the API process was not replaced")
        return traffic.audit()


def one_host(folder):
    """SQLite and the artifacts are in the folder that fills up."""
    with (
        small_folder(folder / "data", 32) as disk,
        closing(Deployment(folder)) as deployment,
        closing(Traffic(deployment.start())) as traffic,
    ):
        traffic.suffer("full data folder", full(disk))
        return traffic.audit()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["many_hosts", "one_host"])
    only, faults = parser.parse_args().only, []
    os.environ.update(AWS_ENVIRONMENT)
    for scene in (many_hosts, one_host):
        if only in (None, scene.__name__):
            folder = Path(tempfile.mkdtemp(prefix="recengine-faults-"))
            print(f"{scene.__doc__} Its log is {folder / 'log'}", flush=True)
            faults += scene(folder)
            if "Traceback" in (folder / "log").read_text():
                faults.append(f"{folder / 'log'} has a traceback")
    sys.exit("Failed: " + "; ".join(faults) if faults else 0)


if __name__ == "__main__":
    main()
