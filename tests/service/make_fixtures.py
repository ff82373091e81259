"""Adds a set of stored files to tests/fixtures, which every later release must open whole.

Run it when a format changes: `python tests/service/make_fixtures.py NAME`. Old sets are never remade.
"""

import json
import random
import shutil
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
from benches import open_service
from installations import Installed
from sqlalchemy import func, select

from app.infra import tables
from app.services import (
    backups,
    datasets,
    import_records,
    interactions,
    jobs,
    models,
    policies,
    scenarios,
    sources,
    webhooks,
)
from app.services.config import DatasetSettings
from app.services.experiments import records as experiments
from app.services.interactions import Event
from app.services.snapshots import read_dataset
from recengine import train
from recengine.algorithms.registry import ALGORITHMS
from recengine.data.feedback import Kind
from recengine.scoring.registry import SCORERS

FIXTURES = Path(__file__).parents[1] / "fixtures"

_SMALL = {"factors": 2, "hidden_size": 4, "iterations": 3, "hash_size": 64, "side_size": 2}
_RATER = {"algorithm": "biased-mf", "params": {"factors": 2}}
_VARIANTS = {
    "autorec-by-user": ("autorec", {"based_on": "user"}),
    "biased-mf-drifting": ("biased-mf", {"periods": 2}),
    "fm-rating": ("fm", {"loss": "rating"}),
    "blend-rating": ("blend", {"members": [_RATER, _RATER]}),
    "blend": ("blend", {"members": [{"algorithm": "popular"}, {"algorithm": "rp3beta"}]}),
}


def answers_of(model):
    """Scores, since a list's order may differ between processors where two are nearly equal."""
    users, scorer = model.histories.slice(0, 2), model.scorer
    scores = {"users": scorer.score_items(users), "similar": scorer.score_similar(np.arange(1))}
    if model.predicts_ratings:
        scores["ratings"] = np.array(model.predict(["a0", "b1"], ["B2", "B3"]))
    rounded = {
        name: np.nan_to_num(each.astype(float), neginf=-1e9).round(5).ravel().tolist()
        for name, each in scores.items()
    }
    return {"family": scorer.family, "items": model.items.ids.to_pylist(), "scores": rounded}


def content_of(data):
    events = data.histories
    ids = data.users.at(events.rows), data.items.at(events.items)
    columns = (column.tolist() for column in (events.kinds, events.values, events.times))
    properties = [
        {name: column.to_pylist() for name, column in side.columns.items()}
        for side in (data.item_properties, data.user_properties)
    ]
    return as_json({"events": list(zip(*ids, *columns, strict=True)), "properties": properties})


def view_of(shop):
    """What the service tells of the dataset."""

    def picked(rows, *names):
        return [[row[name] for name in names] for row in rows]

    with shop.service.database.connect() as connection:
        counts = {
            name: connection.scalar(select(func.count()).select_from(table))
            for name, table in tables.metadata.tables.items()
        }
    return as_json(
        {part: shop.rows(part) for part in ("interactions", "items", "users")}
        | {
            "rows": counts,
            "dataset": shop.do(datasets.describe) | shop.do(datasets.tokens),
            "scenarios": shop.do(scenarios.list_all),
            "sources": picked(shop.do(sources.list_all), "name", "url", "table"),
            "models": picked(shop.do(models.list_all), "id", "algorithm", "active", "metrics"),
            "jobs": picked(shop.do(jobs.latest, 100, 0), "id", "kind", "status"),
            "imports": picked(shop.do(import_records.latest, 100, 0), "id", "status"),
            "experiments": picked(shop.do(experiments.list_all), "id", "status"),
            "webhook": shop.do(webhooks.find),
            "lists": [shop.ask(), shop.ask("b1", scenario="cheap")],
        }
    )


def as_json(value):
    return json.loads(json.dumps(value, default=str))


def _stock(service):
    with patch.object(datasets, "_new_token", side_effect=["made-up-private", "made-up-public"]):
        datasets.register(service, "shop", DatasetSettings())
    shop, rng, lines = Installed(service, "shop"), random.Random(0), []
    for user in (f"{group}{number}" for group in "ab" for number in range(15)):
        own, other = ("A", "B") if user[0] == "a" else ("B", "A")
        rated = [(f"{own}{n}", rng.choice([4, 5])) for n in rng.sample(range(8), 4)]
        for item, stars in [*rated, (f"{other}{rng.randrange(8)}", rng.choice([1, 2]))]:
            lines.append(f"{user},{item},{stars},{1_700_000_000 + rng.randrange(10**7)}\n")
    for some in (lines, lines[:5]):
        shop.upload("user,item,rating,timestamp\n" + "".join(some))
    items = [
        {"item_id": f"{group}{n}", "title": f"Thé {group} {n % 3}", "tags": [group, f"t{n % 2}"]}
        | {"price": n + 0.5, "stock": n, "new": n < 2, "added": f"2024-03-0{n + 1}T10:00:00Z"}
        for group in "AB"
        for n in range(8)
    ]
    shop.upload(json.dumps(items), "items")
    users = (f"{group}{number},club-{group}\n" for group in "ab" for number in range(15))
    shop.upload("user_id,club\n" + "".join(users), "users")
    for user in ("visitor", "leaver"):
        shop.buy(user, "A1")
    shop.merge("a0", "visitor")
    shop.delete("users", "leaver")
    return shop


def _run(shop):
    first = shop.train({"algorithm": "ease"})
    search = {"algorithms": ["als"], "strategy": "random", "budget": {"trials": 2}, "seed": 0}
    shop.work("tuning", search | {"space": {"factors": 2}, "promote": "always"})
    shop.do(scenarios.store, "cheap", scenarios.Scenario(filter="'price' < 5", model=first))
    nowhere = {"url": "postgresql://reader@127.0.0.1:1/shop", "table": "orders"}
    with patch.object(sources.remote_postgres, "check"):
        shop.do(sources.put, "orders", sources.SourceDefinition.parse(nowhere))
    with patch.object(webhooks, "_refuse_private_address"):
        shop.do(webhooks.store, webhooks.Webhook(url="http://127.0.0.1:1/hook"))
    shop.do(lambda session: session.execute(tables.webhooks.update().values(secret="bWFkZS11cA==")))
    shop.do(policies.change, {"firstModelEvents": 50})
    groups = [{"name": "control"}, {"name": "earlier", "model": first}]
    shop.do(experiments.start, experiments.NewExperiment.parse({"id": "test", "groups": groups}))
    for user in ("a1", "a2", "b1", "b2"):
        answer = shop.answer(user)
        shown, details = answer["recomms"][0]["id"], {"recommId": answer["recommId"]}
        shop.do(interactions.add, Event(Kind.PURCHASE, user, shown, 1.8e9, details=details), False)
    shop.work("export", {"count": 2})
    shop.submit("user,item\nlate,A0\n")


def main(name):
    folder = FIXTURES / name
    (folder / "models").mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        shop = _stock(service := open_service(Path(scratch), None))
        data, _ = shop.do(read_dataset, {"ratings", "order", "item properties", "user properties"})
        data.save(folder / "snapshot")
        expected = {"snapshot": content_of(data), "models": {}}
        for label, (algorithm, params) in ({n: (n, {}) for n in ALGORITHMS} | _VARIANTS).items():
            known = ALGORITHMS[algorithm].parse({}).model_dump()
            small = {option: value for option, value in _SMALL.items() if option in known}
            model = train(data, algorithm, threads=1, **small | params)
            model.save(folder / "models" / label)
            expected["models"][label] = answers_of(model)
        assert {answers["family"] for answers in expected["models"].values()} == set(SCORERS)

        _run(shop)
        backups.back_up(service, folder / "backup.zip")
        with service.database.connect() as connection:
            connection.exec_driver_sql(f"VACUUM INTO '{scratch}/copy.db'")
        data_folder = Path(scratch, "data")
        shutil.copytree(Path(scratch, "artifacts"), data_folder / "artifacts")
        shutil.move(Path(scratch, "copy.db"), data_folder / "recengine.db")
        shutil.make_archive(str(folder / "data-folder"), "zip", data_folder)
        expected["service"] = view_of(shop)
    (folder / "expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
