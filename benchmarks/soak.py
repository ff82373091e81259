"""Mixed reads, writes, imports and retraining at a fixed rate. Fails on any error or memory growth.

Old events are deleted as new ones come, so that the data keeps its size and cannot explain growth.
Filters come from a fixed set, or their cache would be filling for the whole run.
"""

import argparse
import itertools
import random
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict, deque
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import httpx
import numpy as np
import psutil

from tests.service.deployments import Deployment, Postgres
from tests.service.recombee_requests import entry, signed
from tests.service.shops import Shop

USERS, ITEMS, EVENTS = 5000, 2000, 100_000
CALLERS = 4
LIVE_EVENTS_KEPT = 50  # by each caller
RECIPE = {"algorithm": "als", "params": {"factors": 32, "iterations": 5}, "promote": "always"}
PLAN = {"algorithms": ["als"], "strategy": "random", "budget": {"trials": 2}}
PLAN |= {"space": {"factors": [32], "iterations": [5]}}
JOB_SECONDS = 15
SAMPLES = 120
# Allocators move by a few megabytes without any leak.
NOISE_MB, NOISE_SHARE = 8, 0.04
ROLES = {
    "workers.tasks imports": "imports' child",
    "workers.tasks models": "models' child",
    "-m workers\n": "worker",
    " serve ": "API",
}


def events_file(rng, count):
    users, items = rng.integers(USERS, size=count), (ITEMS * rng.random(count) ** 3).astype(int)
    return "user_id,item_id\n" + "".join(f"{u},{i}\n" for u, i in zip(users, items, strict=True))


class Soak:
    def __init__(self, deployment):
        self.deployment, self.api, self.shop = deployment, deployment.api, Shop(deployment.api)
        self.done, self.errors = Counter(), Counter()
        self.ended, self._lock = threading.Event(), threading.Lock()
        rng = np.random.default_rng(0)
        self.shop.upload(
            "item_id,price\n" + "".join(f"{i},{i % 97}.5\n" for i in range(ITEMS)), kind="items"
        )
        self.shop.upload("user_id\n" + "".join(f"{user}\n" for user in range(USERS)), kind="users")
        self.shop.upload(events_file(rng, EVENTS))
        self.small_file = events_file(rng, 1000)
        self.shop.train(RECIPE)

    def count(self, kind, error=None):
        with self._lock:
            self.done[kind] += 1
            self.errors.update([f"{kind}: {error}"] if error else [])

    def send(self, kind, method, path, **options):
        try:
            answer = self.api.request(method, path, **options).raise_for_status()
        except httpx.HTTPError as error:
            self.count(kind, error.response.text if hasattr(error, "response") else repr(error))
            return None
        body = answer.json() if "json" in answer.headers["content-type"] else None
        failed = [e["json"] for e in body if e["code"] >= 400] if kind == "batch" else None
        self.count(kind, failed)
        return body

    def keep_calling(self, number, rate):
        rng, base, added = random.Random(number), f"/{self.shop.id}", deque()
        times = itertools.count(1_700_000_000 + number, CALLERS)
        due = time.monotonic()
        while not self.ended.wait(due - time.monotonic()):
            due += 1 / rate
            user, item, choice = rng.randrange(USERS), rng.randrange(ITEMS), rng.random()
            to_user = f"{base}/recomms/users/{user}/items/"
            if choice < 0.35:
                self.send("items to user", "GET", to_user)
            elif choice < 0.45:
                self.send("public list", "GET", signed(to_user, self.shop.public_token, "frontend"))
            elif choice < 0.55:
                rules = {"filter": f"'price' < {rng.randrange(20, 90)}", "rotationRate": 0.2}
                first = self.send(
                    "filtered list", "POST", to_user, json=rules | {"returnProperties": True}
                )
                if first and choice < 0.47:
                    self.send("next page", "GET", f"{base}/recomms/next/items/{first['recommId']}")
            elif choice < 0.65:
                self.send("items to item", "GET", f"{base}/recomms/items/{item}/items/")
            elif choice < 0.66:
                self.send("users to item", "GET", f"{base}/recomms/items/{item}/users/")
            elif choice < 0.68:
                self.send(
                    "item's values",
                    "POST",
                    f"{base}/items/{item}",
                    json={"price": rng.uniform(1, 99)},
                )
            elif choice < 0.70:
                entries = [
                    entry("GET", f"/recomms/users/{(user + n) % USERS}/items/") for n in range(5)
                ]
                self.send("batch", "POST", f"{base}/batch/", json={"requests": entries})
            elif len(added) > LIVE_EVENTS_KEPT:
                self.send("deleted event", "DELETE", f"{base}/purchases/", params=added.popleft())
            else:
                added.append({"userId": user, "itemId": item, "timestamp": next(times)})
                self.send("event", "POST", f"{base}/purchases/", json=added[-1])

    def keep_submitting(self):
        turns = [("training", "training-jobs", {"json": RECIPE})] * 2
        turns += [("import", "imports", {"content": self.small_file})]
        turns += [("tuning", "tuning-jobs", {"json": PLAN})]
        for kind, route, body in itertools.cycle(turns):
            started = time.monotonic()
            self.send("figures", "GET", "/metrics")
            job = self.send("submission", "POST", f"{self.shop.path}/{route}?wait=120", **body)
            if job:
                self.count(
                    f"{kind} job", job["status"] != "succeeded" and (job["error"] or job["status"])
                )
            if self.ended.wait(started + JOB_SECONDS - time.monotonic()):
                return

    def weigh(self):
        """By role: its process, and that one's private and whole resident megabytes."""
        for marker, role in ROLES.items():
            for process in self.deployment.descendants(marker)[:1]:
                with suppress(psutil.NoSuchProcess):
                    memory = process.memory_info()
                    yield role, (process.pid, (memory.rss - memory.shared) / 1e6, memory.rss / 1e6)

    def run(self, minutes, rate):
        threads = [
            threading.Thread(target=self.keep_calling, args=(n, rate / CALLERS))
            for n in range(CALLERS)
        ]
        threads.append(threading.Thread(target=self.keep_submitting))
        for thread in threads:
            thread.start()
        weights = defaultdict(list)
        try:
            for _ in range(SAMPLES):
                time.sleep(60 * minutes / SAMPLES)
                for role, sample in self.weigh():
                    weights[role].append(sample)
            if not all(thread.is_alive() for thread in threads):
                self.count("caller", "it stopped early")
        finally:
            self.ended.set()
            for thread in threads:
                thread.join()
        return weights


def report_memory(weights):
    """Whether any process grew. The first fifth warms caches up, and is not judged."""
    print(f"\n{'Median MB in each fifth':28}{'private':>35}{'with mapped files':>37}")
    has_grown = False
    for role, samples in weights.items():
        pids, *kinds = np.array(samples).T
        fifths = [[np.median(part) for part in np.array_split(kind, 5)] for kind in kinds]
        settled, last = fifths[0][1], fifths[0][4]
        grows = last - settled > max(NOISE_MB, NOISE_SHARE * settled)
        columns = "  ".join("".join(f"{mb:7.1f}" for mb in each) for each in fifths)
        verdict = ("GROWS" if grows else "steady") + (", RESTARTED" if len(set(pids)) > 1 else "")
        print(f"{role:28}{columns}  {verdict}")
        has_grown |= grows or len(set(pids)) > 1  # a restart would hide growth
    return has_grown


def cpu_seconds(deployment):
    return sum(sum(p.cpu_times()[:2]) for p in (psutil.Process(), *deployment.descendants("")))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="a few only show warming up")
    parser.add_argument("--rate", type=float, default=60, help="requests a second")
    parser.add_argument("--postgres", action="store_true", help="with Redis and an RQ worker")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(closing(Postgres())) if arguments.postgres else None
        deployment = stack.enter_context(closing(Deployment(folder, postgres))).start()
        soak = Soak(deployment)
        started, spent = time.monotonic(), cpu_seconds(deployment)
        weights = soak.run(arguments.minutes, arguments.rate)
        cores = (cpu_seconds(deployment) - spent) / (time.monotonic() - started)
        logged = deployment.log.read_text().splitlines()
    soak.errors.update(f"log: {line[:300]}" for line in logged if '"level": "info"' not in line)
    print(", ".join(f"{count:,} {kind}" for kind, count in soak.done.most_common()))
    print(f"{soak.errors.total()} errors. The service and its callers took {cores:.2f} cores.")
    for error, count in soak.errors.most_common(20):
        print(f"  {count} x {error}")
    sys.exit(1 if report_memory(weights) or soak.errors else 0)


if __name__ == "__main__":
    main()
