import csv
import io

import anyio
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from benches import Bench, open_service
from shops import Shop, ids, succeeded, two_tastes

from app.api.management import exports as routes
from app.errors import TooManyError
from app.infra.settings import Settings
from app.services import datasets, entities, expiry, exports, interactions, properties
from app.services.entities import ITEMS, USERS
from app.services.export_files import encoded
from app.services.interactions import Event
from app.services.service import Service
from recengine.data.feedback import Kind

ODD = [
    "=1+1",
    "'=1+1",
    "-5",
    "@a",
    "007",
    "7",
    "NA",
    'a,"b"',
    "Žluť",
    "1234567890123456789",
    "'tis",
]
VALUES = {
    "title": ("string", "=HYPERLINK(1)\nand more"),
    "stock": ("int", -3),
    "price": ("double", 4.0),
    "sold": ("boolean", True),
    "added": ("timestamp", 1700000000.25),
    "tags": ("set", ["a|b", 'c,"d"']),
    "photo": ("image", "https://example.com/a.png"),
    "taste": ("vector", [0.1, -2]),
}


@pytest.fixture(scope="module")
def original(postgres, tmp_path_factory):
    bench = Bench(open_service(tmp_path_factory.mktemp("exports"), postgres))
    quoted = ['"{}"'.format(id_.replace('"', '""')) for id_ in ODD]
    # An apostrophe before a formula is itself read as a mark.
    lines = "".join(f"{id_},{id_},4.5\n" for id_ in quoted).replace("'=", "''=")
    bench.upload(f"user,item,rating\n{lines}ann,tea,1\n")
    for kind in (Kind.PURCHASE, Kind.VIEW_PORTION, Kind.CART_ADDITION, Kind.BOOKMARK):
        event = Event(kind, "ann", "tea", 1700000000.000006, 0.1, session="=s")
        bench.do(interactions.add, event, cascade=True)
    for side, id_ in ((ITEMS, "tea"), (USERS, "ann")):
        own = {name: pair for name, pair in VALUES.items() if side is ITEMS or name != "photo"}
        for name, (type_, value) in own.items():
            bench.do(properties.add, side, name, type_, {})
            bench.do(entities.set_values, side, id_, {name: value}, cascade=False)
    bench.buy("gone", "tea")
    bench.delete("users", "gone")
    yield bench
    bench.service.database.close()


def exported(bench, part, file_format="csv", escape="formulas"):
    tables = exports.dataset_rows(bench.service, bench.id, part)
    return b"".join(encoded(tables, file_format, escape))


def cells_of(content):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"))))


@pytest.mark.parametrize("form", [("csv", "formulas"), ("csv", "all"), ("parquet", "formulas")])
def test_an_export_imports_again_as_the_same_data(original, form, monkeypatch):
    monkeypatch.setattr(exports, "_EVENTS_A_PAGE", 3)
    monkeypatch.setattr(exports, "_ENTITIES_A_PAGE", 3)
    copy = Bench(original.service)
    for part in ("interactions", "items", "users"):
        copy.upload(exported(original, part, *form), part)
    for part in ("interactions", "items", "users"):
        assert sorted(copy.rows(part), key=str) == sorted(original.rows(part), key=str)
    assert copy.do(datasets.describe) | {"id": original.id} == original.do(datasets.describe)
    assert set(copy.catalogue("users")) == {*ODD, "ann"}


def test_no_text_is_a_formula_and_numbers_stay_numbers(original):
    cells = {
        c
        for part in ("interactions", "items")
        for row in cells_of(exported(original, part))
        for c in row
    }
    assert {cell for cell in cells if cell.startswith(tuple("=+-@"))} == {"-3"}
    assert "'007" in {row[0] for row in cells_of(exported(original, "users", escape="all"))}
    assert "=1+1" in {row[0] for row in cells_of(exported(original, "users", escape="none"))}


def test_an_empty_dataset_gives_only_the_columns(original):
    empty = Bench(original.service)
    assert cells_of(exported(empty, "items")) == [["item_id"]]
    assert len(table_of(exported(empty, "interactions", "parquet"))) == 0


def table_of(content):
    return pyarrow.parquet.read_table(pa.BufferReader(content))


@pytest.fixture(scope="module")
def tuned(api):
    shop = Shop(api)
    assert "no model" in api.refused(400, "POST", f"{shop.path}/export-jobs")
    shop.upload(two_tastes())
    plan = {"algorithms": ["als"], "budget": {"trials": 2}, "space": {"factors": 4}}
    shop.tuning = shop.submit("tuning", plan | {"parallelTrials": 1}, wait=200)
    shop.call("DELETE", "/items/A0")
    shop.call("DELETE", "/users/a1")
    shop.view("newcomer", "B3")
    shop.call("PUT", "/users/stranger")
    return shop


def download(shop, path, **query):
    response = shop.api.get(path, params=query)
    assert response.is_success, response.text
    assert "attachment" in response.headers["content-disposition"]
    return response.content


def test_everyones_lists_are_those_that_the_routes_give(tuned):
    result = succeeded(tuned.submit("export", {"count": 3}, wait=200))
    header, *rows = cells_of(download(tuned, result["url"]))
    assert header == ["user_id", "rank", "item_id", "score", "source"]
    assert (result["users"], result["rows"], len(rows)) == (61, 183, 183)
    for user in ("a0", "b7", "newcomer"):
        assert [row[2] for row in rows if row[0] == user] == ids(tuned.for_user(user, count=3))
    assert {row[4] for row in rows if row[0] == "stranger"} == {"popularity"}
    assert "A0" not in {row[2] for row in rows}
    tuned.api.refused(404, "GET", f"/v1/jobs/{tuned.tuning['id']}/file")


def test_the_lists_are_deleted_after_a_day(tuned, deployment, monkeypatch):
    url = succeeded(tuned.submit("export", {"format": "parquet"}, wait=200))["url"]
    service = Service(Settings(**deployment.settings))
    expiry.delete_unneeded_files(service)
    assert len(table_of(download(tuned, url))) == 610
    monkeypatch.setattr(expiry, "EXPORT_HOURS", 0)
    expiry.delete_unneeded_files(service)
    service.database.close()
    assert "Export the lists again" in tuned.api.refused(404, "GET", url)


def test_lists_never_show_what_was_deleted_after_they_were_made(api):
    shop = Shop(api)
    shop.upload("user,item\nann,tea\nbo,jam\ncy,rye\n")
    shop.train({"algorithm": "popular"})
    url = succeeded(shop.submit("export", {}, wait=200))["url"]
    shop.call("DELETE", "/users/ann")
    shop.call("DELETE", "/items/jam")
    rows = sorted((row[0], row[2]) for row in cells_of(download(shop, url))[1:])
    assert rows == [("bo", "rye"), ("bo", "tea"), ("cy", "tea")]


def test_stalled_downloads_are_few_and_end(monkeypatch):
    monkeypatch.setattr(routes, "_STALLED_SECONDS", 0)

    def start():
        return routes._Download((pa.table({"n": [n]}) for n in range(3)), "x", "csv", "none")

    stalled = [start() for _ in range(routes._MOST_DOWNLOADS)]
    with pytest.raises(TooManyError):
        start()
    silent = {"type": "http"}, anyio.sleep_forever, lambda _: anyio.sleep_forever()
    for each in stalled:
        anyio.run(each, *silent)
    anyio.run(start(), *silent)


def test_vectors_multiply_to_the_served_scores(tuned):
    model = tuned.train({"algorithm": "als", "params": {"factors": 4}})
    path = f"{tuned.path}/models/{model}/vectors"
    users, items = (
        {
            row[f"{of[:-1]}_id"]: row
            for row in table_of(download(tuned, path, of=of, format="parquet")).to_pylist()
        }
        for of in ("users", "items")
    )
    assert (len(users), len(items)) == (60, 39)
    for recomm in tuned.for_user("a0", count=3, returnScores=True, model=model)["recomms"]:
        user, item = users["a0"], items[recomm["id"]]
        score = np.dot(user["vector"], item["vector"]) + user["bias"] + item["bias"]
        assert score == pytest.approx(recomm["score"], abs=1e-3)
    popular = tuned.train({"algorithm": "popular"})
    assert "no item vectors" in tuned.api.refused(400, "GET", path.replace(model, popular))


def test_trials_and_events_can_be_downloaded(tuned):
    path = f"/v1/jobs/{tuned.tuning['id']}/trials/export"
    rows = table_of(download(tuned, path, format="parquet")).to_pylist()
    expected = [
        (t["params"]["factors"], t["metrics"]["ndcg@10"]) for t in tuned.trials(tuned.tuning)
    ]
    assert [(row["params.factors"], row["metrics.ndcg@10"]) for row in rows] == expected
    assert len(cells_of(download(tuned, path))) == len(expected) + 1
    events = cells_of(download(tuned, f"{tuned.path}/exports/interactions"))
    assert len(events) - 1 == tuned.counts()[2]


def test_users_whom_a_filter_left_out_still_get_their_own_lists(tuned):
    recipe = {"algorithm": "als", "params": {"factors": 4}, "filters": {"minUserEvents": 2}}
    listed = ids(tuned.for_user("newcomer", count=3, model=tuned.train(recipe)))
    assert ({item[0] for item in listed}, "B3" in listed) == ({"B"}, False)
    emptied = tuned.submit("training", recipe | {"filters": {"minItemEvents": 99}}, wait=200)
    assert "minItemEvents" in emptied["error"]
