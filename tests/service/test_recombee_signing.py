import re
from types import SimpleNamespace

import pytest
from deployments import Api
from recombee_requests import codes, declare, entry, signed, store
from shops import Shop, ids

from app.api import auth
from app.api.recombee.routing import ROUTES

KINDS = ("detailviews", "purchases", "ratings", "cartadditions", "bookmarks", "viewportions")
PUBLIC = {("POST", f"/{kind}/") for kind in KINDS} | {
    (method, path)
    for method in ("GET", "POST")
    for path in ("/recomms/users/x/items/", "/recomms/items/x/items/", "/recomms/next/items/x")
}


@pytest.fixture(scope="session")
def stranger(api):
    with Api(base_url=api.base_url, timeout=300, trust_env=False) as client:
        yield client


@pytest.fixture
def from_page(stranger, shop):
    def send(method, path, body=None):
        target = signed(f"/{shop.id}{path}", shop.public_token, "frontend")
        return stranger.request(method, target, json=body)

    return send


@pytest.mark.parametrize(
    ("target", "access"),
    [
        (
            "/db/items/list/?filter=%27a%27%20%3E%201/2&returnProperties=True"
            "&hmac_timestamp=1700000000&hmac_sign=dc7e0d87059d8585e186b015a8abc23fcdc96619",
            "private",
        ),
        (
            "/db/recomms/users/a%3Ab/items/?frontend_timestamp=1700000000"
            "&frontend_sign=6950b7ba6d025173421fb606cb63a137bcf7ffdd",
            "public",
        ),
    ],
)
def test_signatures_recorded_from_the_official_clients_verify(target, access, monkeypatch):
    monkeypatch.setattr(auth, "time", SimpleNamespace(time=lambda: 1700000000))
    path, query = target.encode().split(b"?")
    scope = {"raw_path": path, "query_string": query, "headers": []}
    config = SimpleNamespace(private_token="priv-token", public_token="pub-token")
    assert auth.Keys("key").access(scope, config) == access


@pytest.mark.parametrize(("age", "status"), [(15, 200), (-25, 200), (32, 401), (-60, 401)])
def test_a_signature_can_be_repeated_until_it_expires(stranger, shop, age, status):
    path = f"/{shop.id}/recomms/users/ann/items/?cascadeCreate=true"
    for token, by in ((shop.private_token, "hmac"), (shop.public_token, "frontend")):
        target = signed(path, token, by, age)
        assert [stranger.get(target).status_code for _ in range(2)] == [status] * 2


def test_a_changed_url_or_the_wrong_token_is_refused(stranger, shop):
    other, path = Shop(shop.api), f"/{shop.id}/items/list/?count=1"
    target = signed(path, shop.private_token)
    stranger.ok("GET", target)
    for wrong in (
        target.replace("items", "users"),
        target.replace("count=1", "count=2"),
        target.replace("count=1", "count=%31"),
        target.replace(shop.id, other.id),
        target.replace(shop.id, "missing"),
        re.sub(r"(?<=timestamp=)\d+", lambda time: str(int(time[0]) + 1), target),
        target + "&offset=1",
        target[:-1],
        target[:-40],
        target[:-40] + "%C3%A9" * 20,
        signed(path, other.private_token),
        signed(path, shop.public_token),
        signed(path, shop.private_token, "frontend"),
        signed(path, shop.public_token, "frontend").replace("frontend", "hmac"),
    ):
        stranger.refused(401, "GET", wrong)


def test_a_rotated_public_token_stops_signing(from_page, shop):
    assert from_page("POST", "/batch/", {"requests": []}).status_code == 200
    shop.api.ok("POST", f"{shop.path}/tokens/rotate", json={"tokens": ["public"]})
    assert from_page("POST", "/batch/", {"requests": []}).status_code == 401


def test_the_public_token_reaches_only_its_own_routes_alone_or_in_a_batch(from_page, shop):
    shop.view("x", "x")
    every = [(method, re.sub(r"{\w+}", "x", r.path)) for r in ROUTES for method in r.methods]
    alone = [from_page(*request).status_code for request in every]
    together = from_page("POST", "/batch/", {"requests": [entry(*request) for request in every]})

    assert codes(together.json()) == alone
    assert {request for request, code in zip(every, alone, strict=True) if code != 403} == PUBLIC
    assert shop.counts() == (1, 1, 1)


def test_a_signature_opens_no_management_route(stranger, shop):
    for token, by in ((shop.private_token, "hmac"), (shop.public_token, "frontend")):
        stranger.refused(401, "GET", signed(f"{shop.path}/tokens", token, by))


def test_the_public_token_merges_users_only_where_that_is_enabled(from_page, shop):
    shop.view("guest", "tea")
    merge = "POST", "/users/ann/merge/guest", {"cascadeCreate": True}
    assert "publicMergeUsers" in from_page(*merge).json()["message"]
    assert shop.call("GET", "/users/list/") == ["guest"]
    shop.api.ok("PATCH", shop.path, json={"publicMergeUsers": True})
    assert from_page(*merge).json() == "ok"
    assert shop.call("GET", "/users/list/") == ["ann"]


def test_the_public_token_reads_user_properties_only_where_that_is_enabled(from_page, shop):
    declare(shop, "users", email="string")
    store(shop, "ann", "users", email="tea")
    for item in ("jam", "tea"):
        store(shop, item)
    path, own = "/recomms/users/ann/items/", "'itemId' == context_user[\"email\"]"
    prying = [
        {"filter": own},
        {"booster": f"if {own} then 2 else 1"},
        {"reqlExpressions": {"email": 'context_user["email"]'}},
    ]
    requests = {"requests": [entry("POST", path, options) for options in prying]}
    assert [from_page("POST", path, options).status_code for options in prying] == [403] * 3
    assert codes(from_page("POST", "/batch/", requests).json()) == [403] * 3

    shop.api.ok("PUT", f"{shop.path}/scenarios/own", json={"filter": own})
    assert ids(from_page("POST", path, {"scenario": "own"}).json()) == ["tea"]
    shop.api.ok("PATCH", shop.path, json={"publicUserProperties": True})
    assert codes(from_page("POST", "/batch/", requests).json()) == [200] * 3


def test_a_public_batch_holds_a_hundred_requests(from_page):
    view = entry("POST", "/detailviews/", {"userId": "a", "itemId": "b", "cascadeCreate": True})
    assert codes(from_page("POST", "/batch/", {"requests": [view] * 100}).json()) == [200] * 100
    assert from_page("POST", "/batch/", {"requests": [view] * 101}).status_code == 413


def test_a_page_on_any_origin_can_ask_and_can_read_errors(stranger, from_page, shop):
    preflight = stranger.options(f"/{shop.id}/batch/", headers={"origin": "https://shop.invalid"})
    assert "POST" in preflight.headers["access-control-allow-methods"]
    responses = {
        204: preflight,
        400: from_page("POST", "/ratings/"),
        401: stranger.post(f"/{shop.id}/ratings/"),
        403: from_page("GET", "/items/list/"),
        404: from_page("GET", "/nothing/"),
        405: from_page("GET", "/batch/"),
        413: from_page("POST", "/batch/", {"requests": [{}] * 101}),
        501: from_page("POST", "/recomms/composite/"),
    }
    for status, response in responses.items():
        assert response.status_code == status
        assert response.headers["access-control-allow-origin"] == "*"
