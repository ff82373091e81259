"""Exports.

The baseline for rows is fetching the events through the database's driver, or writing the catalogue
with pandas. Lists for all users rank every item for every user, and both grow.
"""

from contextlib import closing
from functools import partial

import numpy as np

import recengine
from app.infra.database import Database
from app.infra.settings import Settings
from benchmarks.everything.results import LINEAR, QUADRATIC
from benchmarks.everything.site import ALS, baseline
from tests.service.shops import succeeded


def fetch_events(service):
    database = Database(Settings(**service.deployment.settings))
    with closing(database), database.connect() as connection:
        cursor = connection.connection.cursor()
        cursor.execute("SELECT user_key, item_key, kind, value, time FROM events")
        while cursor.fetchmany(10_000):
            pass


def numpy_lists(model):
    users, items = model.user_factors, model.item_factors

    def rank():
        for start in range(0, len(users), 256):
            np.argpartition(users[start : start + 256] @ items.T, -10)

    return baseline("NumPy's top ten", rank)


def measure(site):
    generated, file = site.generated, site.folder / "export.csv"
    model = recengine.train(generated.data, "als", **ALS["params"])
    recommend = partial(model.recommend, generated.user_ids)
    in_python = site.python("Lists for all users", recommend, QUADRATIC, numpy_lists(model))
    catalogues = {
        part: baseline("pandas", partial(getattr(generated, part).to_pandas().to_csv, file))
        for part in ("items", "users")
    }
    for service in site.services:
        shop = service.shop
        lists = service.http(
            "Lists for all users", partial(export_lists, service), QUADRATIC, in_python
        )
        words = ["exports", "recommendations", shop.id, file]
        service.command("Lists for all users", words, QUADRATIC, lists)

        beside = baseline("The driver", partial(fetch_events, service))
        events = partial(service.download, f"{shop.path}/exports/interactions")
        as_csv = service.http("Events, CSV", events, LINEAR, beside)
        service.command("Events, CSV", ["exports", "interactions", shop.id, file], LINEAR, as_csv)
        service.http("Events, Parquet", partial(events, format="parquet"), LINEAR, beside)
        vectors = f"{shop.path}/models/{shop.describe()['activeModel']}/vectors"
        for part, beside in catalogues.items():
            rows = partial(service.download, f"{shop.path}/exports/{part}")
            service.http(f"{part.title()}, CSV", rows, LINEAR, beside)
        for part, factors in (("items", model.item_factors), ("users", model.user_factors)):
            export = partial(service.download, vectors, of=part)
            beside = baseline("`np.savetxt`", partial(np.savetxt, file, factors, "%g"))
            service.http(f"Vectors of {part}, CSV", export, LINEAR, beside)


def export_lists(service):
    job = service.shop.submit("export", {}, wait=290)
    succeeded(job)
    service.download(f"/v1/jobs/{job['id']}/file")
