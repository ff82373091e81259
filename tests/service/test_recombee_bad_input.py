"""Whatever is sent, the service answers with a verdict on it, and what it stored still reads back."""

import json
import re
from typing import get_args

import pytest
from recombee_requests import codes, declare, entry, store

from app.api.recombee.routing import ROUTES
from recengine.data.properties import PropertyType

NAN, INFINITY = float("nan"), float("inf")
DEEP = json.loads("[" * 190 + "]" * 190)
SCALARS = [None, True, -1, 0.5, 2**63, -(10**400), 1e308, 9.9e9, 1e18, NAN, -INFINITY]
SCALARS += [
    "",
    "\0",
    "nan",
    "x" * 3000,
    "%s:a'\"\\",
    "0001-01-01T00:00+14:00",
    "9999-12-31T23:59-14:00",
]
VALUES = [*SCALARS, [], {}, DEEP, [1], [1, 2], [None], ["\0"], [NAN], [1e308], {"\0": "\0"}]
VALUES += [{"a": NAN}, {"a": DEEP}, [{"name": "\0", "settings": {"\0": INFINITY}}], {"name": []}]


def statuses(shop, entries):
    """httpx will not write NaN, but Recombee's Python client does."""
    body = json.dumps({"requests": entries})
    return codes(shop.api.ok("POST", f"/{shop.id}/batch/", content=body))


def assert_no_failure(shop, entries):
    answered = statuses(shop, entries)
    assert max(answered) < 500, str(entries[answered.index(max(answered))])[:300]
    assert 200 in answered


def reads():
    whole, sides = {"returnProperties": True}, ("items", "users")
    plain = [r.path for r in ROUTES if r.methods == ("GET",) and "{name}" not in r.path]
    return [
        *(entry("GET", re.sub(r"{\w+}", "x", path)) for path in plain),
        *(entry("GET", f"/{side}/list/", whole) for side in sides),
        *(entry("GET", f"/recomms/{by}/x/{side}/", whole) for by in sides for side in sides),
    ]


@pytest.fixture
def stocked(shop):
    declare(shop, price="double")
    shop.view("x", "x")
    shop.view("y", "y")
    return shop


def test_no_value_of_any_parameter_breaks_a_route(stocked):
    entries = []
    for route in (route for route in ROUTES if route.params):
        valid = dict(route.example or {})
        valid |= {name: "x" for name in ("userId", "itemId") if name in valid}
        valid |= {"changes": {"price": 1}} if "changes" in valid else {}
        for field in route.params.model_fields.values():
            for value in VALUES:
                path = re.sub(r"{\w+}", "x", route.path.replace("{name}", f"p{len(entries)}"))
                entries.append(entry(route.methods[0], path, valid | {field.alias: value}))
    entries.sort(key=lambda request: request["method"] == "DELETE")
    first_deletion = [request["method"] for request in entries].index("DELETE")
    for part in (entries[:first_deletion], entries[first_deletion:]):
        assert_no_failure(stocked, part)
        assert set(statuses(stocked, reads())) == {200}


def test_no_value_of_any_property_breaks_a_catalogue(stocked):
    types = get_args(PropertyType)
    declare(stocked, **{type_: type_ for type_ in types})
    entries = [
        entry("POST", f"/items/{number}", {type_: value, "!cascadeCreate": True})
        for type_ in types
        for number, value in enumerate(VALUES)
    ]
    assert set(statuses(stocked, entries)) == {200, 400}
    assert set(statuses(stocked, reads())) == {200}
    assert_no_failure(stocked, [entry("POST", "/recomms/items/1/items/", {"diversity": 1})])


@pytest.mark.parametrize(
    "odd", ["%00", "%ED%A0%80", "%FF", "%", "x" * 3000], ids=lambda odd: odd[:9]
)
def test_no_text_in_a_path_or_query_breaks_a_route(stocked, odd):
    for route in ROUTES:
        targets = [re.sub(r"{\w+}", odd, route.path)] if "{" in route.path else []
        if route.methods == ("DELETE",) and route.example:
            valid = "".join(f"{name}=x&" for name in route.example)
            aliases = (field.alias for field in route.params.model_fields.values())
            targets += [f"{route.path}?{valid}{alias}={odd}" for alias in aliases]
        for target in targets:
            response = stocked.api.request(route.methods[0], f"/{stocked.id}{target}")
            assert response.status_code in (400, 404), (route.summary, response.text)
    stocked.api.refused(404, "GET", f"/{odd}/items/list/")


@pytest.mark.parametrize(
    "path", ["/items/x", "/detailviews/", "/recomms/users/x/items/", "/batch/"]
)
def test_a_body_that_is_no_json_object_is_refused(shop, path):
    store(shop, "x")
    nested, digits = b'{"a":' + b"[" * 100_000, b'{"a":%s}' % (b"9" * 100_000)
    for body in (b"{", b"[]", b"null", b'{"a": "\\ud800"}', b'{"\xff": 1}', nested, digits):
        shop.api.refused(400, "POST", f"/{shop.id}{path}", content=body)
