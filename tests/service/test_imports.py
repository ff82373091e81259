import gzip
import http.client
import io
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from deployments import eventually
from shops import ids, succeeded, two_tastes

EVENTS = two_tastes().encode()


def as_parquet(text):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(pa.py_buffer(text)), file)
    return file.getvalue()


def many_events(users=20_000):
    rows = (f"u{user},i{(user * 7 + n) % 500}\n" for user in range(users) for n in range(15))
    return "user,item\n" + "".join(rows)


@pytest.mark.parametrize("convert", [bytes, gzip.compress, as_parquet])
@pytest.mark.parametrize("as_form", [False, True])
def test_every_format_gives_the_same_data(shop, convert, as_form):
    content = convert(EVENTS)
    body = {"files": {"file": ("any name", content)}} if as_form else {"content": content}
    response = shop.api.post(f"{shop.path}/imports?kind=interactions&wait=100", **body)
    assert response.status_code == 202
    assert succeeded(response.json())["interactions"] == 480
    assert shop.counts() == (60, 40, 480)


def test_ids_come_back_as_they_were_written(shop):
    odd = [
        "007",
        "7",
        "NA",
        "null",
        "1234567890123456789",
        "a/b",
        "50% off?",
        "Žluť #1",
        'a,"b"',
        "\\N",
    ]
    quoted = ['"{}"'.format(id_.replace('"', '""')) for id_ in odd]
    shop.upload("user,item\n" + "".join(f"{id_},{id_}\n" for id_ in quoted))
    shop.train()
    for id_ in odd:
        others = sorted(set(odd) - {id_})
        assert sorted(ids(shop.for_user(id_, count=20))) == others
        assert sorted(ids(shop.for_item(id_, count=20))) == others


def test_columns_can_be_named(shop):
    result = shop.upload(
        "who;what;n\nann;tea;2\n", userColumn="who", itemColumn="what", valueColumn="n"
    )
    assert result["columns"] == {"user": "who", "item": "what", "value": "n"}


@pytest.mark.parametrize(
    ("content", "query", "named"),
    [
        ("user,item,timestamp\nann,tea,1700000000\nbo,jam,soon\n", {}, "line 3"),
        ("user,item\nann,tea\nbo,jam,extra\n", {}, "line 3"),
        ("a,b\n1,2\n", {}, "userColumn"),
        ("user,item\nann,tea\n", {"valueColumn": "stars"}, "stars"),
        (gzip.compress(EVENTS)[:-40], {}, "incomplete"),
        (EVENTS.replace(b"\n", b""), {}, "--data-binary"),
    ],
    ids=range(6),
)
def test_a_bad_file_fails_its_job_and_stores_nothing(shop, content, query, named):
    job = shop.submit_upload(content, wait=100, **query)
    assert job["status"] == "failed"
    assert named in job["error"]
    assert shop.counts() == (0, 0, 0)


@pytest.mark.parametrize(
    ("request_", "named"),
    [
        ({"content": b""}, "empty"),
        ({"files": {"data": ("x", b"user,item")}}, "'file'"),
        ({"content": b"x", "params": {"kind": "cats"}}, "kind"),
        ({"content": b"x", "params": {"userColum": "a"}}, "userColum"),
        ({"content": b"x", "params": {"types": "a:int"}}, "types"),
        ({"content": b"x", "headers": {"content-type": "multipart/form-data; boundary=b"}}, "form"),
    ],
    ids=range(6),
)
def test_a_bad_upload_is_refused_at_once(shop, request_, named):
    assert named in shop.api.refused(400, "POST", f"{shop.path}/imports", **request_)


def test_importing_again_changes_only_what_differs(shop):
    header = "user,item,quantity,timestamp\n"
    shop.upload(header + "ann,tea,1,100\nann,jam,4.1,200\n")
    result = shop.upload(header + "ann,tea,3,100\nann,jam,4.1,200\nbo,tea,1,\n")
    assert (result["newUsers"], result["newItems"], shop.counts()) == (1, 0, (2, 2, 3))
    assert [p["amount"] for p in shop.call("GET", "/users/ann/purchases/")] == [3, 4.1]
    assert shop.call("GET", "/users/bo/purchases/")[0]["timestamp"] is None


def test_the_rating_scale_is_inferred_and_shared_with_live_ratings(shop):
    shop.call(
        "POST",
        "/ratings/",
        {"userId": "ann", "itemId": "jam", "rating": 0.5, "cascadeCreate": True},
    )
    assert shop.upload("user,item,rating\nann,tea,5\nbo,tea,2\n")["ratingScale"] == [1, 5]
    assert [r["rating"] for r in shop.call("GET", "/users/ann/ratings/")] == [1, 0.5]
    job = shop.submit_upload("user,item,rating\ncy,tea,9\n", wait=100)
    assert (job["status"], shop.counts()) == ("failed", (2, 2, 3))
    assert "ratingScale" in job["error"]


def test_rows_appear_together_and_live_writes_go_on(shop):
    job = shop.submit_upload(many_events())
    eventually(lambda: shop.job(job)["progress"] > 0)
    shop.view("u0", "i0", timestamp=5)
    seen = set()
    while shop.job(job)["status"] == "running":
        seen.add(shop.counts())
    assert seen <= {(1, 1, 1), (20_000, 500, 300_001)}
    assert shop.counts() == (20_000, 500, 300_001)


def test_uploads_at_the_same_time_all_arrive(shop):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(shop.upload, (f"user,item\nann,item{n}\nuser{n},tea\n" for n in range(4))))
    assert shop.counts() == (5, 5, 8)


def test_a_catalogue_gets_types_and_keeps_other_properties(shop):
    shop.upload("sku,price,tags\ntea,3.5,hot|dry\njam,4,sweet\n", kind="items")
    result = shop.upload("sku,price,code\ntea,,007\nrye,2,1\n", kind="items", types="code:string")
    assert result["newItems"] == 1
    assert shop.describe()["itemProperties"] == {"price": "double", "tags": "set", "code": "string"}
    assert shop.call("GET", "/items/tea") == {"price": None, "tags": ["hot", "dry"], "code": "007"}
    assert shop.call("GET", "/items/list/", filter="'price' > 1") == ["jam", "rye"]
    job = shop.submit_upload("sku,price\njam,9\noat,dear\n", kind="items", wait=100)
    assert "line 3" in job["error"]
    assert shop.call("GET", "/items/jam")["price"] == 4


def test_users_have_properties_too(shop):
    shop.upload("user_id,age\nann,31\n", kind="users")
    assert shop.call("GET", "/users/list/", returnProperties=True) == [{"userId": "ann", "age": 31}]


def test_a_preview_shows_the_reading_and_stores_nothing(shop):
    path = f"{shop.path}/imports/preview"
    unclear = shop.api.ok("POST", path, content="who,sku\nann,007\n")
    assert unclear["question"]["option"] == "userColumn"
    shown = shop.api.ok("POST", f"{path}?userColumn=who", files={"file": b"who,sku\nann,007\n"})
    assert (shown["rows"][0]["user"], shown["rows"][0]["item"]) == ("ann", "007")
    assert (shop.counts(), shop.api.ok("GET", f"{shop.path}/jobs")) == ((0, 0, 0), [])


def test_the_report_says_why_few_ids_meet(shop):
    shop.upload(
        "isbn,title\n" + "".join(f"0{n}5153448,Book\n" for n in range(10, 40)), kind="items"
    )
    report = shop.upload("user,isbn\n" + "".join(f"ann,{n}5153448\n" for n in range(10, 40)))
    overlap = report["overlap"]
    assert (overlap["users"], overlap["items"]["shared"]) == (None, 0)
    assert "zero" in overlap["items"]["cause"]


def test_an_undone_import_is_gone_from_the_next_answer(shop):
    shop.upload("user,item\nann,tea\nbo,jam\n")
    shop.upload("user,item\nbo,jam\nbo,rye\ncy,rye\n", name="wrong.csv")
    assert sorted(ids(shop.for_user("ann", count=5))) == ["jam", "rye"]
    wrong, _ = shop.api.ok("GET", f"{shop.path}/imports")
    assert (wrong["name"], wrong["undoable"], wrong["report"]["stored"]) == ("wrong.csv", True, 2)
    undo = f"{shop.path}/imports/{wrong['id']}/undo?wait=100"
    succeeded(shop.api.ok("POST", undo, headers={"authorization": f"Bearer {shop.private_token}"}))
    assert (ids(shop.for_user("ann", count=5)), shop.counts()) == (["jam"], (2, 2, 2))
    assert [i["status"] for i in shop.api.ok("GET", f"{shop.path}/imports")] == ["undone", "stored"]
    shop.api.refused(409, "POST", undo)


def test_an_import_whose_process_is_killed_shows_nothing_until_it_is_whole(deployment, shop):
    job = shop.submit_upload(many_events())
    eventually(lambda: shop.job(job)["progress"] > 0.1)
    for process in deployment.descendants("workers.tasks imports"):
        process.kill()
    assert shop.counts() in [(0, 0, 0), (20_000, 500, 300_000)]
    assert succeeded(shop.job(job, wait=100))["stored"] == 300_000
    assert shop.counts() == (20_000, 500, 300_000)


@pytest.mark.parametrize("route", ["imports", "imports/preview"])
def test_an_upload_over_the_limit_is_refused_before_it_is_sent(deployment, shop, route):
    with closing(http.client.HTTPConnection("127.0.0.1", deployment.port, timeout=30)) as client:
        headers = {"authorization": f"Bearer {deployment.key}", "content-length": 11 << 30}
        client.request("POST", f"{shop.path}/{route}", headers=headers)
        response = client.getresponse()
        assert (response.status, b"RECENGINE_MAX_UPLOAD_BYTES" in response.read()) == (413, True)
