import pytest
from recombee_requests import batch, codes, entry
from shops import ids

UNSUPPORTED = [
    ("POST", "/search/users/ann/items/"),
    ("GET", "/synonyms/items/"),
    ("PUT", "/series/saga"),
    ("GET", "/segmentations/list/"),
    ("POST", "/recomms/composite/"),
    ("POST", "/recomms/item-segments/items/"),
    ("POST", "/recomms/users/ann/item-segments/"),
    ("POST", "/recomms/items/tea/item-segments/"),
    ("POST", "/recomms/next/item-segments/0"),
]


def test_entries_run_in_order_and_see_earlier_writes(shop):
    cascade = {"cascadeCreate": True}
    answers = batch(
        shop,
        entry("POST", "/items/tea", {"price": 1, "!cascadeCreate": True}),
        entry("PUT", "/items/properties/price", {"type": "int"}),
        entry("POST", "/items/tea", {"price": 2, "!cascadeCreate": True}),
        entry("PUT", "/items/tea"),
        entry("POST", "/purchases/", {"userId": "ann", "itemId": "jam"} | cascade),
        entry("POST", "/more-items/", {"filter": "'price' == 2", "changes": {"price": 3}}),
        entry("GET", "/items/list/", {"filter": "'price' == 3"}),
        entry("POST", "/recomms/users/ann/items/", {"count": 5}),
        entry("DELETE", "/items/tea"),
        entry("POST", "/recomms/users/bob/items/", cascade),
    )
    assert codes(answers) == [404, 201, 200, 409, 200, 200, 200, 200, 200, 200]
    exists = {"statusCode": 409, "error": "Conflict", "message": "The item 'tea' exists."}
    assert answers[3]["json"] == exists
    assert answers[6]["json"] == ids(answers[7]["json"]) == ["tea"]
    assert ids(answers[9]["json"]) == ["jam"]


def test_a_failed_entry_leaves_nothing_behind_and_its_neighbours_are_kept(shop):
    cascade = {"cascadeCreate": True}
    answers = batch(
        shop,
        entry("PUT", "/items/properties/price", {"type": "int"}),
        entry("POST", "/items/jam", {"price": "dear", "!cascadeCreate": True}),
        entry("POST", "/bookmarks/", {"userId": "ann", "itemId": "a b"} | cascade),
        entry("PUT", "/users/bob/merge/nobody", cascade),
        entry("PUT", "/items/properties/name", {"type": "string", "role": "hero"}),
        entry("PUT", "/items/tea"),
        entry("POST", "/recomms/users/eve/items/", {"filter": "'price' >"} | cascade),
    )
    assert codes(answers) == [201, 400, 400, 404, 404, 201, 400]
    assert shop.counts() == (0, 1, 0)
    assert shop.describe()["itemProperties"] == {"price": "int"}


@pytest.mark.parametrize(
    ("status", "last"),
    [
        (404, entry("GET", "/nothing/")),
        (404, entry("PATCH", "/items/tea")),
        (404, entry("POST", "/batch/", {"requests": []})),
        (400, entry("DELETE", "")),
        (400, entry("PUT", "/items/jam", [1])),
        (400, {"path": "/items/jam"}),
    ],
)
def test_a_batch_with_an_entry_that_is_no_request_does_nothing(shop, status, last):
    shop.view("ann", "gin")
    body = {"requests": [entry("PUT", "/items/tea"), last]}
    assert "requests.1" in shop.refused(status, "POST", "/batch/", body)
    assert shop.counts() == (1, 1, 1)


def test_a_question_mark_in_an_id_never_selects_another_entity(shop):
    """The server clients put ids into a batch's paths unescaped."""
    shop.upload("user,item\nann,why\nann,why?\n")
    assert codes(batch(shop, entry("DELETE", "/items/why?"))) == [200]
    assert shop.call("GET", "/items/list/") == ["why"]


def test_a_batch_holds_from_none_to_ten_thousand_requests(shop):
    assert batch(shop) == []
    shop.refused(413, "POST", "/batch/", {"requests": [entry("PUT", "/items/tea")] * 10_001})
    assert shop.counts() == (0, 0, 0)


def test_unsupported_families_answer_501_alone_and_for_each_entry(shop):
    for request in UNSUPPORTED:
        assert "does not support" in shop.refused(501, *request)
    answers = batch(shop, *(entry(*request) for request in UNSUPPORTED), entry("PUT", "/items/tea"))
    assert codes(answers) == [501] * len(UNSUPPORTED) + [201]
