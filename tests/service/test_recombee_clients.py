"""Recombee's own clients, unchanged. Left to their defaults they would call Recombee's hosts."""

import os
import ssl
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

import pytest
import trustme
from browsers import chromium
from deployments import free_port
from recombee_api_client import api_requests as rq
from recombee_api_client.api_client import RecombeeClient
from recombee_api_client.exceptions import ResponseException
from shops import ids, two_tastes

BUNDLE = Path(__file__).with_name("node_modules") / "recombee-js-api-client/dist"
BUNDLE /= "recombee-api-client.min.js"


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    folder, issuer = tmp_path_factory.mktemp("tls"), trustme.CA()
    issuer.cert_pem.write_to_path(folder / "authority.pem")
    issuer.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "own.pem")
    return folder / "authority.pem"


@pytest.fixture(scope="session")
def tls_host(deployment, authority):
    port, own = free_port(), authority.with_name("own.pem")
    trusting = ssl.create_default_context(cafile=authority)
    deployment.start_api(port, "--tls-cert", own, "--tls-key", own, verify=trusting).close()
    return f"127.0.0.1:{port}"


@pytest.fixture
def connect(shop, authority, monkeypatch):
    monkeypatch.delenv("RAPI_URI", raising=False)  # it would beat base_uri
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(authority))
    monkeypatch.setenv("no_proxy", "*")

    def make(host, protocol="https", token=shop.private_token):
        client = RecombeeClient(shop.id, token, protocol, {"base_uri": host})
        assert client.base_uri.startswith("127.0.0.1:")

        def send(request):
            request.timeout = 120_000  # some default to one second, which a busy machine may need
            return client.send(request)

        return send

    return make


@pytest.fixture
def send(connect, tls_host):
    return connect(tls_host)


def status_of(send, request):
    with pytest.raises(ResponseException) as raised:
        send(request)
    return raised.value.status_code


def test_python_keeps_a_catalogue(send):
    added = datetime(2024, 3, 31, 18, 5, tzinfo=UTC)
    for name, type_ in {"price": "double", "tags": "set", "added": "timestamp"}.items():
        assert send(rq.AddItemProperty(name, type_)) == "ok"
    send(rq.AddItem("sku:1@eu"))
    send(rq.SetItemValues("sku:1@eu", {"price": 0.25, "tags": ["a+b", "č"], "added": added}))
    send(rq.SetItemValues("7", {"price": 9, "added": float("nan")}, cascade_create=True))

    assert send(rq.GetItemValues("sku:1@eu")) == {
        "price": 0.25,
        "tags": ["a+b", "č"],
        "added": added.timestamp(),
    }
    cheap = rq.ListItems(
        filter="'price' * 1 < 1/2 and \"a+b\" in 'tags'",
        count=None,
        return_properties=True,
        included_properties=["price", "tags"],
    )
    assert send(cheap) == [{"itemId": "sku:1@eu", "price": 0.25, "tags": ["a+b", "č"]}]
    assert send(rq.UpdateMoreItems("'added' == null", {"price": 5}))["itemIds"] == ["7"]
    assert send(rq.DeleteMoreItems("'price' == 5")) == {"count": 1, "itemIds": ["7"]}
    assert status_of(send, rq.AddItem("sku:1@eu")) == 409
    assert status_of(send, rq.AddItem("***not_valid$$$")) == 400
    assert status_of(send, rq.SearchItems("ann", "tea", 5)) == 501
    send(rq.ResetDatabase())
    assert send(rq.ListItems()) == send(rq.ListItemProperties()) == []


def test_python_adds_lists_and_deletes_events(send):
    naive = datetime.fromisoformat("2024-03-31T18:05:00.25")
    send(rq.AddPurchase(1, 2, timestamp=naive, cascade_create=True, amount=3, price=None))
    send(rq.SetViewPortion(1, 2, 0.5, session_id=None))
    send(rq.MergeUsers("ann", "1", cascade_create=True))

    seconds = naive.replace(tzinfo=UTC).timestamp()
    listed = send(rq.ListUserPurchases("ann"))
    assert listed == [{"userId": "ann", "itemId": "2", "timestamp": seconds, "amount": 3}]
    send(rq.DeletePurchase("ann", 2, timestamp=naive))
    send(rq.DeleteViewPortion("ann", 2, session_id=None))
    assert send(rq.ListItemPurchases("2")) == send(rq.ListItemViewPortions("2")) == []


def test_python_sends_a_batch_too_large_for_one_request_then_gets_recommendations(send, shop):
    pairs = [line.split(",") for line in two_tastes().splitlines()[1:]]
    views = [
        rq.AddDetailView(user, item, timestamp=day, cascade_create=True)
        for day in range(22)
        for user, item in pairs
    ]
    *written, last = send(rq.Batch([*views, rq.RecommendItemsToUser("a0", 3)]))

    assert len(views) > 10_000
    assert written == [{"code": 200, "json": "ok"}] * len(views)
    assert shop.counts() == (60, 40, len(views))
    following = send(rq.RecommendNextItems(last["json"]["recommId"], 3))
    shown = ids(last["json"]) + ids(following)
    assert [item[0] for item in set(shown)] == ["A"] * 6
    for request, group in [
        (rq.RecommendItemsToItem("B0", None, 3), "B"),
        (rq.RecommendUsersToUser("a0", 3), "a"),
        (rq.RecommendUsersToItem("B0", 3), "b"),
    ]:
        assert [id_[0] for id_ in ids(send(request))] == [group] * 3


def test_python_reaches_an_imported_id_that_the_caller_has_encoded(send, shop):
    shop.upload("user,item\nann,čaj 1/2%?\n")
    request = rq.ListItemPurchases(quote("čaj 1/2%?", safe=""))
    assert send(request) == send(rq.Batch([request]))[0]["json"] == []


def test_python_works_without_tls_and_only_with_the_private_token(connect, deployment, shop):
    host = f"127.0.0.1:{deployment.port}"
    batch = rq.Batch([rq.AddUser("ann"), rq.ListUsers()])
    batch.ensure_https = False
    assert [entry["json"] for entry in connect(host, "http")(batch)] == ["ok", ["ann"]]
    assert status_of(connect(host, "http", shop.public_token), rq.ListUsers()) == 401


@pytest.fixture
def site(tls_host):
    """A shop's page on an origin of its own, which may reach nothing but the service."""
    if not BUNDLE.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "needs 'npm install --prefix tests/service'"
        )
    html = b"<!doctype html><meta charset=utf-8><script>%s</script>" % BUNDLE.read_bytes()
    policy = f"default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; connect-src https://{tls_host}"

    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("content-type", "text/html")
            self.send_header("content-security-policy", policy)
            self.end_headers()
            self.wfile.write(html)

    with ThreadingHTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def page(require_programs, site):
    require_programs("chromium")
    with chromium() as browser:
        opened = browser.new_page(ignore_https_errors=True)
        opened.goto(site, timeout=120_000)
        yield opened


VISIT = """async ([host, dataset, token]) => {
  const sender = (key) => {
    const client = new recombee.ApiClient(dataset, key, { baseUri: host });
    if (client.baseUri !== host) throw new Error("The client ignored baseUri");
    return (request) => client.send(Object.assign(request, { timeout: 120000 }));
  };
  const send = sender(token);
  const refusal = (sent) => sent.then(() => "accepted", (error) => error.statusCode ?? `${error}`);
  const user = "guest:1@web";
  const written = [];
  for (const event of [
    new recombee.AddDetailView(user, "B0", { duration: 5 }),
    new recombee.AddPurchase(user, "B1"),
    new recombee.AddRating(user, "B2", 1),
    new recombee.AddCartAddition(user, "B3"),
    new recombee.AddBookmark(user, "B4"),
    new recombee.SetViewPortion(user, "B5", 0.9),
  ]) written.push(await send(event));
  const first = await send(new recombee.RecommendItemsToUser(user, 3));
  return {
    written,
    first,
    next: await send(new recombee.RecommendNextItems(first.recommId, 3)),
    batch: await send(new recombee.Batch([
      new recombee.RecommendItemsToItem("A0", user, 3),
      new recombee.MergeUsers("a0", user),
      new recombee.SearchItems(user, "tea", 3),
    ])),
    refusals: [
      await refusal(send(new recombee.AddRating(user, "B2", 2))),
      await refusal(sender("wrong")(new recombee.AddBookmark(user, "A0"))),
      await refusal(send(new recombee.MergeUsers("a0", user))),
    ],
  };
}"""


def test_a_page_on_another_origin_sends_events_and_reads_answers_and_errors(page, tls_host, shop):
    shop.upload(two_tastes())
    visit = page.evaluate(VISIT, [tls_host, shop.id, shop.public_token])

    assert visit["written"] == ["ok"] * 6
    shown = set(ids(visit["first"]) + ids(visit["next"]))
    assert len(shown) == 6
    assert shown <= {f"B{number}" for number in range(6, 20)}
    assert [entry["code"] for entry in visit["batch"]] == [200, 403, 501]
    assert [item[0] for item in ids(visit["batch"][0]["json"])] == ["A"] * 3
    assert visit["refusals"] == [400, 401, 403]
    assert shop.counts() == (61, 40, 486)
