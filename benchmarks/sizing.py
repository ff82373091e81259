"""Disk and memory for data of six events a user, to scale up from. It times nothing."""

import argparse
import tempfile
import threading
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from sqlalchemy import func, select

from app.infra.database import Database
from app.infra.settings import Settings
from app.infra.tables import impressions
from tests.service.deployments import Deployment, Postgres, eventually
from tests.service.recombee_requests import batch, entry
from tests.service.shops import Shop, two_tastes

EVENTS_A_USER, ITEMS, FACTORS, LISTS = 6, 20_000, 64, 5000
RECIPE = {"algorithm": "als", "params": {"factors": FACTORS, "iterations": 2}}
SIZE_OF = {
    "sqlite": "SELECT sum(pgsize) FROM dbstat JOIN sqlite_schema USING (name) WHERE tbl_name = '{}'",
    "postgresql": "SELECT pg_total_relation_size('{}')",
}


def generated(events):
    """A Parquet file in the order of time, and its users' ids of 16 characters."""
    rng = np.random.default_rng(0)
    ids = pa.array([f"{n:016x}" for n in rng.integers(2**63, size=events // EVENTS_A_USER)])
    columns = {
        "user_id": ids.take(rng.permutation(events) % len(ids)),
        "item_id": (ITEMS * rng.random(events) ** 3).astype(int),
        "timestamp": 1_700_000_000 + np.arange(events),
    }
    file = pa.BufferOutputStream()
    pyarrow.parquet.write_table(pa.table(columns), file)
    return file.getvalue().to_pybytes(), ids


@contextmanager
def peak_of(name, process, count, unit="an event"):
    """Of its resident size, over what it was before."""
    before = peak = process.memory_info().rss
    ended = threading.Event()

    def watch():
        nonlocal peak
        while not ended.wait(0.01):
            peak = max(peak, process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
    rise = peak - before
    print(f"{name:40}{rise / count:8.1f} bytes {unit}: {rise / 1e6:.0f} MB over {before / 1e6:.0f}")


def measure(deployment, events):
    warm, shop = Shop(deployment.api), Shop(deployment.api)
    warm.upload(two_tastes())
    warm.for_user("a0")
    warm.train()
    warm.for_user("a0")
    file, ids = generated(events)
    api, importer, trainer = (
        deployment.descendants(marker)[0] for marker in (" serve ", "tasks imports", "tasks models")
    )
    with peak_of("Importing", importer, events):
        shop.upload(file)
    with peak_of("Serving without a model", api, events):
        shop.for_user(ids[0].as_py())
    with peak_of(f"Training als, {FACTORS} factors", trainer, events):
        shop.train(RECIPE)
    asked = [entry("GET", f"/recomms/users/{user}/items/") for user in ids[:LISTS].to_pylist()]
    with peak_of("Serving items to users", api, events):
        batch(shop, *asked[:10])
    batch(shop, *asked[10:])
    with peak_of("Serving users to an item", api, len(ids), "a user"):
        shop.call("GET", "/recomms/items/0/users/")
    model = max(path.stat().st_size for path in deployment.folder.glob("**/models/*/*"))
    print(f"{'The model':40}{model / ITEMS:8.1f} bytes an item")
    database = Database(Settings(**deployment.settings))
    with closing(database), database.connect() as connection:
        eventually(
            lambda: connection.scalar(select(func.count()).select_from(impressions)) >= LISTS
        )
        for table, rows in (("events", events), ("users", len(ids)), ("impressions", LISTS)):
            size = connection.exec_driver_sql(
                SIZE_OF[connection.dialect.name].format(table)
            ).scalar()
            print(f"{f'The table {table}, with its indexes':40}{size / rows:8.1f} bytes a row")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--postgres", action="store_true")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(closing(Postgres())) if arguments.postgres else None
        measure(
            stack.enter_context(closing(Deployment(folder, postgres))).start(), arguments.events
        )


if __name__ == "__main__":
    main()
