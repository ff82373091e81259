"""Imports.

CSV files, from the upload's first byte to the job's end. The baseline is the database's [bulk
load](imports.md#speed) of as many events, users and items, already numbered and sorted.
"""

from contextlib import closing
from functools import partial

import psycopg2

from benchmarks.bulk_load import bulk_load, write_tables
from benchmarks.everything.results import CONSTANT, LINEAR
from benchmarks.everything.site import Baseline, in_turn
from tests.service.shops import Shop, succeeded


def fill_source(site):
    url = site.postgres().new_database()
    with closing(psycopg2.connect(url)) as connection, site.generated.csv("events").open() as file:
        cursor = connection.cursor()
        cursor.execute(
            "CREATE TABLE log "
            "(user_id text, item_id text, event_type text, rating int, timestamp timestamp)"
        )
        cursor.copy_expert("COPY log FROM STDIN CSV HEADER", file)
        connection.commit()
    return url


def measure(site):
    generated, folder = site.generated, site.folder / "tables"
    folder.mkdir()
    write_tables(folder, generated.user_rows, generated.item_rows, generated.seconds)
    source = fill_source(site)
    for service in site.services:
        beside = Baseline("Bulk load", bulk_load(folder, service.deployment.postgres))
        imports(service, generated, source, beside)


def imports(service, generated, source, bulk):
    shop, events = Shop(service.api), generated.csv("events")
    once = partial(service.http, growth=LINEAR, beside=bulk, once=True)

    def run_job(shop, path):
        succeeded(service.api.ok("POST", f"{shop.path}/{path}", params={"wait": 290}))

    def undo_latest():
        latest = service.api.ok("GET", f"{shop.path}/imports")[0]
        run_job(shop, f"imports/{latest['id']}/undo")

    upload = partial(shop.upload, events.read_bytes())
    imported = once("Events", upload)
    assert shop.counts()[2] == len(generated.events)
    words = ["imports", "add", Shop(service.api).id, events]
    service.command("Events", words, LINEAR, imported, once=True)
    once("The same file again", upload)
    once("Undoing that", undo_latest)
    for part in ("items", "users"):
        catalogue = partial(shop.upload, generated.csv(part).read_bytes(), kind=part)
        once(f"A catalogue of {part}", catalogue)
    once("The same users again", catalogue)
    user = in_turn(generated.user_ids)
    once("The first list, without a model", lambda: shop.for_user(user()))
    service.http("A later list, without a model", lambda: shop.for_user(user()), LINEAR)
    head = b"".join(events.read_bytes().splitlines(keepends=True)[:1001]).replace(
        b",2025-", b",2026-"
    )
    once("1,000 more events", partial(shop.upload, head), growth=CONSTANT)

    shop = Shop(service.api)
    service.api.ok("PUT", f"{shop.path}/sources/log", json={"url": source, "table": "log"})
    once("Events from a PostgreSQL source", partial(run_job, shop, "sources/log/refresh"))
    once("Undoing those", undo_latest)
