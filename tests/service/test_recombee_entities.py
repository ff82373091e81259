from urllib.parse import quote

import pytest
from recombee_requests import batch, codes, declare, entry, store
from shops import ids

both_sides = pytest.mark.parametrize("side", ["items", "users"])


@both_sides
def test_an_entity_is_added_once_and_comes_back_empty_after_deletion(shop, side):
    declare(shop, side, size="int")
    assert shop.api.put(f"/{shop.id}/{side}/a").status_code == 201
    shop.refused(409, "PUT", f"/{side}/a")
    store(shop, "a", side, size=3)
    assert shop.call("DELETE", f"/{side}/a") == "ok"
    for method in ("GET", "POST", "DELETE"):
        shop.refused(404, method, f"/{side}/a")
    shop.call("PUT", f"/{side}/a")
    assert shop.call("GET", f"/{side}/a") == {"size": None}


@both_sides
def test_a_new_id_must_follow_recombees_rule_and_fit_in_a_url(shop, side):
    for id_ in ("a b", "č", "a/b", "a?", "a\0", "a\n", "x" * 513, ".", ".."):
        path = f"/{side}/{quote(id_, safe='').replace('.', '%2E')}"
        for method in ("PUT", "GET", "DELETE"):
            shop.refused(400, method, path)
        shop.refused(400, "POST", path, {"!cascadeCreate": True})
    assert shop.call("GET", f"/{side}/list/") == []


def test_every_type_of_value_reads_back_alone_and_in_a_list(shop, other_api):
    url = "https://shop.invalid/tea.png"
    sent_and_read = {
        "int": (-(2**63), -(2**63)),
        "double": (1, 1.0),
        "string": ('Čaj "🍵"\n', 'Čaj "🍵"\n'),
        "boolean": (False, False),
        "timestamp": ("1970-01-02T01:00+01:00", 86400),
        "set": (["b", 7, "b"], ["b", "7"]),
        "image": (url, url),
        "imageList": ([url, url], [url, url]),
    }
    declare(shop, **{type_: type_ for type_ in sent_and_read})
    store(shop, "tea", **{name: sent for name, (sent, _) in sent_and_read.items()})
    read = {name: value for name, (_, value) in sent_and_read.items()}
    assert other_api.ok("GET", f"/{shop.id}/items/tea") == read
    assert shop.call("GET", "/items/list/", returnProperties=True) == [{"itemId": "tea"} | read]


@both_sides
def test_setting_values_changes_only_those_named_and_all_or_none(shop, side):
    declare(shop, side, size="int", count="int", cascadeCreate="string")
    shop.call(
        "POST", f"/{side}/a", {"size": 1, "count": 2, "cascadeCreate": "x"}, cascadeCreate=True
    )
    shop.call("POST", f"/{side}/a", {"size": None})
    assert "count" in shop.refused(400, "POST", f"/{side}/a", {"size": 5, "count": "5"})
    assert "colour" in shop.refused(404, "POST", f"/{side}/a", {"size": 5, "colour": "red"})
    assert shop.call("GET", f"/{side}/a") == {"size": None, "count": 2, "cascadeCreate": "x"}


@both_sides
def test_a_property_is_described_and_takes_its_values_with_it(shop, side):
    path, metadata = f"/{side}/properties/name", [{"name": "language", "settings": {"is": "cs"}}]
    shop.call("PUT", path, {"type": "string", "role": "title", "metadata": metadata})
    described = {"name": "name", "type": "string", "role": {"name": "title"}, "metadata": metadata}
    assert [shop.call("GET", path)] == shop.call("GET", f"/{side}/properties/list/") == [described]
    store(shop, "a", side, name="Ann")
    assert shop.call("GET", f"/{side}/list/", filter="'name' != null") == ["a"]

    shop.call("DELETE", path)
    shop.refused(404, "GET", path)
    shop.call("PUT", path, type="string")  # in the query, as older clients send it
    assert shop.call("GET", f"/{side}/list/", filter="'name' != null") == []


def test_a_property_that_cannot_be_is_refused(shop):
    shop.call("PUT", "/items/properties/name", {"type": "string", "role": "title"})
    for status, path, body in [
        (409, "/items/properties/name", {"type": "int"}),
        (409, "/items/properties/other", {"type": "string", "role": "title"}),
        (404, "/items/properties/other", {"type": "string", "role": "hero"}),
        (400, "/items/properties/other", {"type": "integer"}),
        (400, "/items/properties/ItemID", {"type": "int"}),
        (400, "/items/properties/a.b", {"type": "int"}),
        (400, "/users/properties/photo", {"type": "image"}),
    ]:
        shop.refused(status, "PUT", path, body)
    assert shop.describe()["itemProperties"] == {"name": "string"}


@both_sides
def test_a_list_is_filtered_then_paged_in_the_order_of_ids(shop, side):
    declare(shop, side, price="int", name="string")
    for id_, price in {"d": 4, "b": 2, "e": None, "a": 1, "c": 3}.items():
        store(shop, id_, side, price=price)
    path = f"/{side}/list/"
    assert shop.call("GET", path) == list("abcde")
    assert shop.call("GET", path, filter="'price' > 1", offset=1, count=5) == ["c", "d"]
    assert shop.call("GET", path, count=1, returnProperties=True, includedProperties="price") == [
        {f"{side[:-1]}Id": "a", "price": 1}
    ]
    shop.refused(404, "GET", path, filter="'colour' == 1")
    shop.refused(400, "GET", path, filter="'price' >")
    shop.refused(400, "GET", path, returnProperties=True, includedProperties="colour")


def test_items_are_updated_and_deleted_by_filter(shop, other_api):
    declare(shop, price="int", sale="boolean")
    for item, price in {"tea": 1, "jam": 2, "gin": 9}.items():
        store(shop, item, price=price)
        shop.view("ann", item)
    cheap = {"count": 2, "itemIds": ["jam", "tea"]}
    change = {"filter": "'price' < 5", "changes": {"sale": True}}
    assert shop.call("POST", "/more-items/", change) == cheap
    shop.refused(400, "POST", "/more-items/", change | {"changes": {"sale": False, "price": "x"}})
    for unclear in ({}, {"filter": ""}, {"filter": None}, {"filter": "'price'"}):
        shop.refused(400, "DELETE", "/more-items/", unclear)
    assert other_api.ok("DELETE", f"/{shop.id}/more-items/?filter='sale'") == cheap
    assert shop.call("GET", "/items/list/") == ["gin"]
    assert shop.counts() == (1, 1, 1)


def test_a_refused_change_by_filter_does_not_hide_the_next_change(shop):
    shop.upload("user,item\nann,tea\nbob,jam\nbob,gin\n")
    shop.train({"algorithm": "popular"})
    store(shop, "rum")
    shop.refused(400, "DELETE", "/more-items/", {"filter": "'colour' == 1"})
    assert set(ids(shop.for_user("ann"))) == {"jam", "gin", "rum"}
    shop.call("DELETE", "/items/jam")
    assert set(ids(shop.for_user("ann"))) == {"gin", "rum"}


def test_the_last_slash_tells_a_route_from_an_entity_of_that_name(shop):
    declare(shop, purchases="int")
    for item in ("list", "properties"):
        shop.call("POST", "/purchases/", {"userId": "ann", "itemId": item, "cascadeCreate": True})
    assert shop.call("GET", "/items/list") == {"purchases": None}
    assert shop.call("GET", "/items/list/") == ["list", "properties"]
    assert shop.call("GET", "/items/properties/purchases")["type"] == "int"
    assert shop.call("GET", "/items/properties/purchases/")[0]["userId"] == "ann"


@pytest.mark.parametrize("in_batch", [False, True])
def test_imported_ids_of_any_characters_work_on_every_route(shop, in_batch):
    odd = ["a/b", "a b+c", "100%", "%41", "why?#", "čaj🍵", "a,b", "None", "a&b=c"]
    shop.upload("user,item\n" + "".join(f'"{id_}","{id_}"\n' for id_ in odd))

    def call(method, path, body=None, **query):
        if not in_batch:
            return shop.call(method, path, body, **query)
        [answer] = batch(shop, entry(method, path, body or query))
        assert answer["code"] == 200, answer
        return answer["json"]

    for side in ("items", "users"):
        declare(shop, side, name="string")
    for id_ in odd:
        encoded, pair = quote(id_, safe=""), {"userId": id_, "itemId": id_}
        call("POST", "/bookmarks/", pair)
        for side in ("items", "users"):
            call("POST", f"/{side}/{encoded}", {"name": id_})
            assert call("GET", f"/{side}/{encoded}") == {"name": id_}
            assert call("GET", f"/{side}/{encoded}/bookmarks/")[0].items() >= pair.items()
            for ranked in ("items", "users"):
                answer = call("GET", f"/recomms/{side}/{encoded}/{ranked}/")
                assert set(ids(answer)) == set(odd) - {id_}
        why = call("GET", f"/recomms/users/{encoded}/items/{encoded}/explanation/")
        assert why.items() >= (pair | {"verdict": "seen"}).items()
        call("DELETE", "/bookmarks/", **pair)
    first, *others = (quote(id_, safe="") for id_ in odd)
    for encoded in others:
        call("PUT", f"/users/{first}/merge/{encoded}")
        call("DELETE", f"/items/{encoded}")
    assert call("GET", "/items/list/") == call("GET", "/users/list/") == odd[:1]
    call("DELETE", f"/users/{first}")
    assert shop.counts() == (0, 1, 0)


def test_a_reset_erases_data_and_models_but_keeps_tokens_and_scenarios(trained, other_api):
    declare(trained, price="int")
    trained.api.ok("PUT", f"{trained.path}/scenarios/home", json={"logic": "recombee:popular"})
    own = {"headers": {"authorization": f"Bearer {trained.private_token}"}}
    assert other_api.ok("GET", f"/{trained.id}/items/list/", **own)
    trained.refused(405, "DELETE", "")
    trained.call("DELETE", "/")

    assert trained.counts() == (0, 0, 0)
    for path in ("items/list/", "items/properties/list/"):
        assert other_api.ok("GET", f"/{trained.id}/{path}", **own) == []
    assert trained.for_user("a0", cascadeCreate=True)["modelId"] is None
    assert trained.call("GET", "/scenarios/") == [{"id": "home", "endpoint": "items-to-user"}]


def test_a_batch_goes_on_after_a_reset(shop):
    add, listing = entry("PUT", "/items/tea"), entry("GET", "/items/list/")
    answers = batch(
        shop, entry("PUT", "/items/jam"), add, listing, entry("DELETE", "/"), add, listing
    )
    assert codes(answers) == [201, 201, 200, 200, 201, 200]
    assert answers[-1]["json"] == shop.call("GET", "/items/list/") == ["tea"]
