"""The source is always PostgreSQL, whichever database the service itself has."""

import uuid
import zipfile
from contextlib import closing

import psycopg2
import pyarrow as pa
import pytest
from benches import Bench, open_service
from deployments import Postgres
from shops import succeeded

from app.infra.remote_postgres import Address
from app.services import backups, sources
from recengine.errors import InvalidInputError

PASSWORD = "hunter2@x/y"
ORDERS = {"table": "orders", "refreshColumn": "created_at"}


class Remote:
    def __init__(self, server):
        name = f"shop_{uuid.uuid4().hex}"
        self.connection = psycopg2.connect(f"postgresql://test@127.0.0.1:{server.port}/postgres")
        self.connection.autocommit = True
        self.url = f"postgresql://{name}@127.0.0.1:{server.port}/postgres"
        self.role = name
        self.run(
            f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'; CREATE SCHEMA AUTHORIZATION {name}; "
            f"SET ROLE {name}; CREATE TABLE orders (customer_id bigint, sku text, "
            "quantity numeric, created_at timestamptz)"
        )

    def run(self, statement, values=None):
        cursor = self.connection.cursor()
        cursor.execute(statement, values)
        return cursor

    def order(self, customer, sku, day, quantity=1):
        time = day and f"2024-01-{day:02} 10:00:00.000001+02"
        self.run("INSERT INTO orders VALUES (%s, %s, %s, %s)", [customer, sku, quantity, time])

    def definition(self, fields):
        return {"url": self.url, "password": PASSWORD} | fields


@pytest.fixture(scope="session")
def server(require_programs):
    require_programs("initdb")
    with closing(Postgres()) as server:
        rules = "host all test 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 password\n"
        (server.folder / "pg_hba.conf").write_text(rules)
        server.stop()
        server.start()
        yield server


@pytest.fixture
def remote(server):
    remote = Remote(server)
    yield remote
    remote.connection.close()


@pytest.fixture(scope="module")
def service(postgres, tmp_path_factory):
    service = open_service(tmp_path_factory.mktemp("sources"), postgres)
    yield service
    service.database.close()


@pytest.fixture
def bench(service):
    return Bench(service)


def connect(bench, remote, fields):
    bench.do(sources.put, "shop", sources.SourceDefinition.parse(remote.definition(fields)))
    return lambda full=False: bench.run(bench.do(sources.submit_refresh, "shop", full))


def test_a_refresh_reads_only_new_rows_and_loses_none_at_the_last_time(bench, remote):
    refresh = connect(bench, remote, ORDERS)
    assert refresh()["stored"] == 0
    for order in [(1, "007", 1), (2**62 + 1, "7", 2), (2, "tea", 2), (3, "tea", None)]:
        remote.order(*order)
    assert refresh()["stored"] == 4
    assert bench.do(sources.describe, "shop")["readUpTo"] == "2024-01-02 08:00:00.000001+00"
    assert refresh()["rows"] == 0
    for order in [
        (2, "tea", 2, 2.5),
        (2, "jam", 2),
        (4, "tea", 3),
        (5, "tea", None),
        (6, "late", 1),
    ]:
        remote.order(*order)
    report = refresh()
    assert (report["rows"], report["stored"], report["changed"]) == (5, 3, 1)
    expected = [("1", "007"), (str(2**62 + 1), "7"), ("2", "jam"), *((n, "tea") for n in "345")]
    assert bench.amounts() == dict.fromkeys(expected, 1) | {("2", "tea"): 3.5}
    assert refresh(full=True)["stored"] == 1


def test_a_refresh_brings_no_deleted_user_back(bench, remote):
    remote.order(1, "tea", 1)
    refresh = connect(bench, remote, ORDERS)
    refresh()
    bench.delete("users", "1")
    for customer in (2, 3):
        remote.order(customer, "tea", 1)
        refresh()
    assert set(bench.catalogue("users")) == {"2", "3"}


@pytest.mark.parametrize("time", ["2999-01-01", "infinity"])
def test_a_row_from_the_future_hides_no_later_rows(bench, remote, time):
    remote.order(1, "tea", 1)
    remote.run("INSERT INTO orders VALUES (2, 'tea', 1, %s)", [time])
    refresh = connect(bench, remote, ORDERS)
    assert refresh()["stored"] == 2
    remote.order(3, "tea", 2)
    assert refresh()["rows"] == 1


def test_a_backup_cannot_give_the_password_away(remote, tmp_path):
    first, second = (open_service(tmp_path / n, None, migrated=n == "a") for n in "ab")
    first.settings = first.settings.model_copy(update={"api_key": None})
    first.settings.resolve_api_key()
    remote.order(1, "tea", 1)
    connect(bench := Bench(first), remote, ORDERS)()
    backups.back_up(first, tmp_path / "backup.zip")
    with zipfile.ZipFile(tmp_path / "backup.zip") as archive:
        stored = pa.ipc.open_stream(archive.read("tables/sources.arrows")).read_all()
    assert "hunter2" not in str(stored.to_pylist())

    backups.restore(second, tmp_path / "backup.zip")
    restored = Bench(second, bench.id)
    with pytest.raises(InvalidInputError, match="PUT the source again"):
        restored.run(restored.do(sources.submit_refresh, "shop"))
    remote.order(2, "tea", 2)
    assert connect(restored, remote, ORDERS)()["rows"] == 1
    for service in (first, second):
        service.database.close()


def test_an_undone_refresh_or_a_changed_query_is_read_again(bench, remote):
    refresh = connect(bench, remote, ORDERS)
    for day in (1, 2):
        remote.order(day, "tea", day)
        latest = refresh()
    bench.undo(latest)
    assert refresh()["stored"] == 1
    query = "SELECT * FROM orders WHERE sku LIKE 't%' AND '{}' <> '' -- all of them;"
    assert connect(bench, remote, {"query": query, "refreshColumn": "created_at"})()["rows"] == 2


def test_a_catalogue_keeps_the_types_of_its_columns(bench, remote):
    remote.run(
        'CREATE TABLE "Goods" AS SELECT gen_random_uuid() AS item_id, 3.50 AS price, true AS sold, '
        "ARRAY['a,b', 'c'] AS tags, date '2024-02-01' AS added, '[\"x\"]'::jsonb AS colours"
    )
    connect(bench, remote, {"table": '"Goods"', "kind": "items"})()
    [values] = bench.catalogue().values()
    assert values.pop("added").isoformat() == "2024-02-01T00:00:00+00:00"
    assert values == {"price": 3.5, "sold": True, "tags": ["a,b", "c"], "colours": ["x"]}


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"query": "SELECT wipe() AS user_id, 'tea' AS item_id"}, "read-only"),
        ({"query": "SELECT 1; DELETE FROM orders"}, "one statement"),
        (
            {"query": "WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone"},
            "modifying",
        ),
        ({"table": "none"}, "does not exist"),
        ({"table": "orders", "refreshColumn": "created"}, "created_at"),
        ({"table": "orders", "refreshColumn": "sku"}, "must be a timestamp"),
        ({"table": "orders", "password": "wrong"}, "authentication failed"),
        ({"table": "orders", "options": {"userColum": "a"}}, "userColum"),
        ({}, "table or query"),
    ],
    ids=range(9),
)
def test_a_source_never_writes_and_explains_its_faults(bench, remote, fields, named):
    remote.order(1, "tea", 1)
    remote.run("CREATE FUNCTION wipe() RETURNS int AS 'DELETE FROM orders; SELECT 1' LANGUAGE sql")
    with pytest.raises(InvalidInputError, match=named):
        connect(bench, remote, fields)()
    assert remote.run("SELECT count(*) FROM orders").fetchone() == (1,)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hun@ter2@127.0.0.1/db",
        "postgresql://me:hun/ter2@127.0.0.1/db",
        "postgresql://me:hun%ter2@127.0.0.1/db",
        "postgresql://me:hun%ffter2@127.0.0.1/db",
        "mysql://me:hunter2@127.0.0.1/db",
        "postgresql://me:hunter2",
    ],
)
def test_a_malformed_url_is_refused_without_being_quoted(url):
    with pytest.raises(InvalidInputError) as refusal:
        Address.parse(url)
    assert "hun" not in str(refusal.value)
    assert "ter2" not in str(refusal.value)


def test_only_the_api_key_sets_a_source_and_nobody_sees_its_password(deployment, shop, remote):
    remote.order(1, "tea", 1)
    api, path = shop.api, f"{shop.path}/sources/orders"
    token = {"headers": {"authorization": f"Bearer {shop.private_token}"}}
    body = ORDERS | {"url": remote.url.replace("@", ":hunter2%40x%2Fy@") + "?sslmode=disable"}
    shown = [api.refused(403, "PUT", path, json=body, **token), api.ok("PUT", path, json=body)]
    assert shown[1]["url"] == f"{remote.url}?sslmode=disable"
    assert succeeded(api.ok("POST", f"{path}/refresh?wait=100", **token))["stored"] == 1
    remote.run(f"ALTER ROLE {remote.role} PASSWORD 'changed'")
    assert "authentication" in api.ok("POST", f"{path}/refresh?wait=100")["error"]
    faults = [
        {},
        {"kind": "cats"},
        {"pasword": PASSWORD},
        {"password": [PASSWORD]},
        {"table": None},
    ]
    shown += [api.refused(400, "PUT", path, json=body | fault) for fault in faults]
    shown += [api.refused(400, "PUT", path, content='{"password": "hunter2",')]
    shown += [api.ok("GET", f"{shop.path}{part}") for part in ("/sources", "/jobs", "/imports", "")]
    assert "hunter2" not in f"{shown}{deployment.log.read_text()}"
    api.refused(403, "DELETE", path, **token)
    api.ok("DELETE", path)
    api.refused(404, "POST", f"{path}/refresh")
    assert shop.counts() == (1, 1, 1)
