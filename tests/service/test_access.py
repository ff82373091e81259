"""Every route, found from the application's own tables, with every credential that must not do."""

import uuid

import pytest
from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from recombee_requests import batch, codes, entry, signed
from shops import Shop
from walks import example_of, filled, furnished_shop, operations_of, pinned

from app.api import application
from app.api.recombee.routing import ROUTES

# The checks are made before any statement that differs between the databases.
pytestmark = pytest.mark.parametrize("postgres", ["embedded"], indirect=True)

OPEN = {
    *(("GET", path) for path in ("/", "/health", "/ready", "/openapi.json", "/ui/sign-in")),
    ("GET", "/docs"),
    ("POST", "/ui/sign-out"),
}
INTERACTIONS = ("detailviews", "purchases", "ratings", "cartadditions", "bookmarks", "viewportions")
LISTS = ("users/{userId}/items/", "items/{itemId}/items/", "next/items/{recommId}")
PUBLIC = {
    *(("POST", f"/{kind}/") for kind in INTERACTIONS),
    *((method, f"/recomms/{path}") for method in ("GET", "POST") for path in LISTS),
}
RECOMBEE = [(method, route.path) for route in ROUTES for method in route.methods]


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    """Those that the OpenAPI document leaves out too."""
    apps, create = [], FastAPI.__init__
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECENGINE_DATA_DIR", str(tmp_path_factory.mktemp("routes")))
        patch.setattr(application, "configure_logging", lambda: None)
        patch.setattr(FastAPI, "__init__", lambda app, **kw: apps.append(app) or create(app, **kw))
        application.create_app()
    contexts = [context for app in apps for context in iter_route_contexts(app.routes)]
    [mount] = [context.path for context in contexts if not context.methods]
    assert mount.startswith("/ui/static")
    found = {(method, c.path) for c in contexts for method in c.methods or () if method != "HEAD"}
    found |= {(method, f"/{{dataset}}{path}") for method, path in (*RECOMBEE, ("POST", "/batch/"))}
    assert OPEN | {("GET", "/metrics"), ("POST", "/ui/datasets/{dataset}/delete")} < found
    return sorted(found)


@pytest.fixture(scope="module")
def operations(api):
    return operations_of(api.ok("GET", "/openapi.json"))


@pytest.fixture(scope="module")
def victim(api, operations):
    """Whatever the tests try, it must read the same afterwards."""
    shop = furnished_shop(api)

    def state():
        readable = (path for method, path, _ in operations if method == "GET")
        own = (p for p in readable if ("{dataset}" in p or "{job}" in p) and "/recomms/" not in p)
        return {path: api.get(filled(path, shop.ids)).content for path in own}

    before = state()
    yield shop
    assert state() == before


@pytest.fixture(scope="module")
def neighbour(api):
    return Shop(api)


def send(api, method, path, token=None, by="bearer", **options):
    request = api.build_request(
        method, path if by == "bearer" else signed(path, token, by), **options
    )
    del request.headers["authorization"]
    request.headers["origin"] = str(api.base_url)
    if token and by == "bearer":
        request.headers["authorization"] = f"Bearer {token}"
    return api.send(request)


def is_refused(answer):
    if answer.status_code == 303:
        return answer.headers["location"].startswith("/ui/sign-in")
    return answer.status_code == 401


CREDENTIALS = {
    "no key": lambda victim, neighbour: (None,),
    "a wrong key": lambda victim, neighbour: ("wrong",),
    "a wrong signature": lambda victim, neighbour: ("wrong", "hmac"),
    "the public token as a key": lambda victim, neighbour: (victim.public_token,),
    "the public token as the private": lambda victim, neighbour: (victim.public_token, "hmac"),
    "another's token": lambda victim, neighbour: (neighbour.private_token,),
    "another's signature": lambda victim, neighbour: (neighbour.private_token, "hmac"),
    "another's public signature": lambda victim, neighbour: (neighbour.public_token, "frontend"),
}


@pytest.mark.parametrize("credential", CREDENTIALS)
def test_only_the_open_routes_answer(api, routes, victim, neighbour, credential):
    sent = CREDENTIALS[credential](victim, neighbour)
    answered = {
        (method, path)
        for method, path in routes
        if not is_refused(send(api, method, filled(path, victim.ids), *sent))
    }
    assert answered == OPEN - {("POST", "/ui/sign-out")}  # which leads to the sign-in page


def test_the_public_token_reaches_only_its_own_routes(api, routes, victim):
    answered = set()
    for method, path in routes:
        answer = send(api, method, filled(path, victim.ids), victim.public_token, "frontend")
        if not is_refused(answer) and answer.status_code != 403:
            answered.add((method, path.removeprefix("/{dataset}")))
    assert answered - OPEN == PUBLIC | {("POST", "/batch/")}


def test_a_batch_gives_its_entries_no_more_than_its_own_token(api, victim, neighbour):
    entries = [entry(method, filled(path, victim.ids)) for method, path in RECOMBEE]
    path, body = f"/{victim.id}/batch/", {"requests": entries}
    answers = send(api, "POST", path, victim.public_token, "frontend", json=body).json()
    assert {r for r, code in zip(RECOMBEE, codes(answers), strict=True) if code != 403} == PUBLIC
    assert is_refused(send(api, "POST", path, neighbour.private_token, json=body))
    for way_out in (f"/../{victim.id}/items/list/", f"/{victim.id}/items/list/", victim.path):
        neighbour.refused(404, "POST", "/batch/", {"requests": [entry("GET", way_out)]})


def test_a_private_token_reaches_nothing_beyond_its_dataset(api, routes, neighbour):
    for method, path in set(routes) - OPEN:
        if path.startswith("/ui") or not ("{dataset}" in path or "{job}" in path):
            answer = send(
                api, method, filled(path, {"dataset": neighbour.id}), neighbour.private_token
            )
            assert is_refused(answer), (method, path)


def test_anothers_ids_are_unknown_under_ones_own_dataset(api, operations, victim, closed_port):
    own = furnished_shop(api)
    names = ("job", "importId", "model", "otherModel", "recommId")
    theirs = {name: victim.ids[name] for name in names}
    tried = set()

    def answers(method, path, operation, ids):
        ids = own.ids | ids
        url, body = filled(path, ids), example_of(operation, ids["model"], ids["otherModel"])
        body = pinned(body, path, closed_port)
        sent = [{"json": body}] if (url, body) != mine else []
        if "/recomms/" in path or path.endswith(("/predictions", "/export-jobs", "/{scenario}")):
            model = {"model": ids["model"]}
            sent += [{"json": body | model}] if body else [{"params": model}]
        return [send(api, method, url, own.private_token, **each).status_code for each in sent]

    for method, path, operation in operations:
        if "{dataset}" not in path:
            continue
        example = example_of(operation, own.ids["model"], own.ids["otherModel"])
        mine = filled(path, own.ids), pinned(example, path, closed_port)
        unknown = {name: uuid.uuid4().hex for name in names}
        statuses = answers(method, path, operation, theirs)
        assert statuses == answers(method, path, operation, unknown), (method, path)
        assert all(status in (400, 404) for status in statuses), (method, path, statuses)
        tried |= {path} if 404 in statuses else set()
    assert {
        "/v1/datasets/{dataset}/imports/{importId}/undo",
        "/v1/datasets/{dataset}/models/{model}/vectors",
        "/v1/datasets/{dataset}/scenarios/{scenario}",
        "/v1/datasets/{dataset}/export-jobs",
        "/{dataset}/recomms/next/items/{recommId}",
    } < tried
    asked = entry("GET", "/recomms/users/a0/items/", {"model": theirs["model"]})
    assert codes(batch(own, asked)) == [404]
    for job in ("job", "importId"):  # an import is named by its job, and an export's file too
        api.refused(404, "POST", f"{own.path}/imports/{theirs[job]}/undo")
    assert send(api, "GET", f"/v1/jobs/{own.ids['job']}/file", own.private_token).is_success
