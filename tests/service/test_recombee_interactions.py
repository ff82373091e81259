import time
from concurrent.futures import ThreadPoolExecutor

import pytest

PAIR = {"userId": "ann", "itemId": "tea"}
FIELDS = {
    "detailviews": {"duration": 12, "autoPresented": True},
    "purchases": {"amount": 2, "price": 7.5, "profit": -1},
    "ratings": {"rating": -0.3},
    "cartadditions": {"amount": 0.5, "price": 3},
    "bookmarks": {},
    "viewportions": {"portion": 0.25, "sessionId": "s:1", "timeSpent": 40},
}


def add(shop, kind, **fields):
    return shop.call("POST", f"/{kind}/", PAIR | {"cascadeCreate": True} | fields)


def listed(shop, kind, *names, user="ann"):
    events = shop.call("GET", f"/users/{user}/{kind}/")
    return [tuple(event.get(name) for name in names) for event in events]


@pytest.mark.parametrize("kind", FIELDS)
def test_an_event_is_stored_once_listed_as_sent_and_deleted(shop, other_api, kind):
    event = PAIR | FIELDS[kind] | {"timestamp": 0, "recommId": "r", "additionalData": {"a": [None]}}
    assert "cascadeCreate" in shop.refused(404, "POST", f"/{kind}/", event)
    assert add(shop, kind, **event) == "ok"
    shop.refused(409, "POST", f"/{kind}/", event)
    for owner in ("users/ann", "items/tea"):
        lists = {other: other_api.ok("GET", f"/{shop.id}/{owner}/{other}/") for other in FIELDS}
        assert lists == {other: [event] if other == kind else [] for other in FIELDS}

    which = PAIR | ({"sessionId": "s:1"} if kind == "viewportions" else {"timestamp": 0})
    shop.call("DELETE", f"/{kind}/", **which)
    shop.refused(404, "DELETE", f"/{kind}/", **which)
    assert shop.counts() == (1, 1, 0)


def test_a_timestamp_chooses_one_event_to_delete_and_none_chooses_all_of_the_pair(shop):
    for moment in (30, "1970-01-01T00:00:10Z", 20.5):
        add(shop, "purchases", timestamp=moment)
    add(shop, "bookmarks", timestamp=30)
    add(shop, "purchases", itemId="jam")
    *moments, (now,) = listed(shop, "purchases", "timestamp")
    assert moments == [(10,), (20.5,), (30,)]
    assert now == pytest.approx(time.time(), abs=300)

    shop.call("DELETE", "/purchases/", **PAIR, timestamp="1970-01-01T01:00:20.5+01:00")
    assert listed(shop, "purchases", "timestamp") == [(10,), (30,), (now,)]
    shop.call("DELETE", "/purchases/", **PAIR)
    assert listed(shop, "purchases", "itemId", "amount") == [("jam", 1)]
    shop.call("DELETE", "/purchases/", userId="ann", itemId="jam", timestamp=now)
    assert shop.counts() == (1, 2, 1)


def test_a_timestamp_too_large_for_seconds_counts_milliseconds(shop):
    add(shop, "bookmarks", timestamp=1_700_000_000_250)
    assert listed(shop, "bookmarks", "timestamp") == [(1_700_000_000.25,)]


def test_a_view_portion_is_one_for_each_session_and_only_grows(shop):
    add(shop, "viewportions", portion=0.5, timestamp=10, timeSpent=60)
    add(shop, "viewportions", portion=0.1, timestamp=11, sessionId="other")
    for stale in ({"portion": 0.4, "timestamp": 20}, {"portion": 0.9, "timestamp": 9}):
        shop.refused(409, "POST", "/viewportions/", PAIR | stale)
    add(shop, "viewportions", portion=0.7, timestamp=20, timeSpent=5)
    fields = "sessionId", "portion", "timeSpent"
    assert listed(shop, "viewportions", *fields) == [("other", 0.1, None), (None, 0.7, 60)]
    shop.call("DELETE", "/viewportions/", **PAIR)
    assert listed(shop, "viewportions", "sessionId") == [("other",)]


@pytest.mark.parametrize(
    ("kind", "fields", "named"),
    [
        ("ratings", {"rating": 1.1}, "rating"),
        ("ratings", {}, "rating"),
        ("viewportions", {"portion": -0.1}, "portion"),
        ("viewportions", {"portion": 1, "sessionId": "a b"}, "sessionId"),
        ("detailviews", {"duration": -1}, "duration"),
        ("detailviews", {"timestamp": -1}, "timestamp"),
        ("detailviews", {"timestamp": "yesterday"}, "timestamp"),
        ("purchases", {"ammount": 2}, "ammount"),
        ("bookmarks", {"itemId": "a b"}, "itemId"),
    ],
)
def test_a_bad_event_is_refused_by_name_and_creates_nothing(shop, kind, fields, named):
    assert named in shop.refused(400, "POST", f"/{kind}/", PAIR | {"cascadeCreate": True} | fields)
    assert shop.counts() == (0, 0, 0)


def test_merging_moves_events_and_deletes_the_source(shop):
    add(shop, "purchases", timestamp=1, amount=5)
    add(shop, "purchases", userId="guest", timestamp=1, amount=6)
    add(shop, "purchases", userId="guest", timestamp=2, itemId="jam", price=3)
    shop.refused(400, "PUT", "/users/ann/merge/ann")
    shop.refused(404, "PUT", "/users/bob/merge/guest")
    shop.refused(404, "PUT", "/users/bob/merge/nobody", cascadeCreate=True)

    shop.call("PUT", "/users/ann/merge/guest")
    merged = listed(shop, "purchases", "itemId", "amount", "price")
    assert merged == [("tea", 5, None), ("jam", 1, 3)]
    assert shop.counts() == (1, 2, 2)
    assert shop.for_user("ann")["recomms"] == []


def test_merging_keeps_the_largest_view_portion_of_each_session(shop):
    for moment, (user, session, portion) in enumerate(
        [("guest", None, 0.9), ("ann", None, 0.2), ("guest", "s", 0.3), ("ann", "s", 0.3)]
    ):
        add(shop, "viewportions", userId=user, sessionId=session, portion=portion, timestamp=moment)
    shop.call("PUT", "/users/ann/merge/guest")
    assert listed(shop, "viewportions", "portion", "timestamp") == [(0.9, 0), (0.3, 3)]


def test_simultaneous_writes_on_two_processes_each_get_their_own_answer(shop, other_api):
    def write(number):
        """Each event is sent to both processes, and every tenth is invalid."""
        n, api = number // 2, (shop.api, other_api)[number % 2]
        event = {"userId": f"u{n % 20}", "itemId": f"i{n % 7}", "timestamp": n if n % 10 else -1}
        return api.post(f"/{shop.id}/bookmarks/", json=event | {"cascadeCreate": True}).status_code

    with ThreadPoolExecutor(16) as pool:
        statuses = list(pool.map(write, range(400)))
    by_event = [sorted(statuses[start : start + 2]) for start in range(0, 400, 2)]
    assert by_event == [[200, 409] if n % 10 else [400, 400] for n in range(200)]
    assert shop.counts() == (18, 7, 180)
