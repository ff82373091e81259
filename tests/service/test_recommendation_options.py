import uuid

import pytest
from shops import ids, liked_by, two_tastes

EVENTS = two_tastes()
CATALOGUE = "item_id,price,aisle\n" + "".join(f"{g}{n},{n},{g}\n" for g in "AB" for n in range(20))


@pytest.fixture
def stocked(trained):
    trained.upload(CATALOGUE, kind="items")
    return trained


def next_page(shop, api, answer, count=10):
    return api.ok(
        "POST", f"/{shop.id}/recomms/next/items/{answer['recommId']}", json={"count": count}
    )


def explain(shop, item, user="a0", **options):
    return shop.call("POST", f"/recomms/users/{user}/items/{item}/explanation/", options)


def test_a_filter_keeps_the_order_and_the_list_full(stocked):
    everything = ids(stocked.for_user("a0", count=40))
    cheap = [item for item in everything if int(item[1:]) < 10]
    assert ids(stocked.for_user("a0", filter="'price' < 10")) == cheap[:10]


def test_a_changed_value_counts_in_the_very_next_answer(stocked, other_api):
    for path in ("users/a0", "items/A0"):
        url, body = f"/{stocked.id}/recomms/{path}/items/", {"filter": "'price' < 100"}
        top = ids(other_api.ok("POST", url, json=body))[0]
        stocked.call("POST", f"/items/{top}", {"price": 500})
        after = ids(other_api.ok("POST", url, json=body))
        assert (len(after), top in after) == (10, False)


def test_a_booster_multiplies_scores_and_zero_means_last(stocked):
    plain = stocked.for_user("a0", count=32, returnScores=True)["recomms"]
    first, ninth = plain[0], plain[8]
    chosen = {ninth["id"]: 50, first["id"]: 0}
    booster = "".join(f"if 'itemId' == \"{id_}\" then {w} else " for id_, w in chosen.items()) + "1"
    boosted = stocked.for_user("a0", count=32, returnScores=True, booster=booster)["recomms"]
    assert (boosted[0]["id"], boosted[-1]["id"], len(boosted)) == (ninth["id"], first["id"], 32)
    assert boosted[0]["score"] == pytest.approx(50 * ninth["score"], rel=1e-4)


def test_expressions_see_the_user_and_the_source_item(stocked):
    stocked.upload("user_id,budget\na0,4\n", kind="users")
    answer = stocked.for_item(
        "B1",
        targetUserId="a0",
        filter="""'price' <= context_user["budget"] and 'aisle' == context_item["aisle"]""",
        returnProperties=True,
        includedProperties=["price"],
        reqlExpressions={"twice": "'price' * 2"},
    )
    assert sorted(answer["recomms"], key=lambda recomm: recomm["id"]) == [
        {"id": f"B{n}", "values": {"price": n}, "reqlEvaluations": {"twice": 2 * n}}
        for n in (0, 2, 3, 4)
    ]


def test_pages_never_repeat_and_cross_processes(stocked, other_api):
    pages = [stocked.for_user("a0", excludeSeen=False, filter="'price' < 15")]
    pages += [next_page(stocked, api, pages[0]) for api in (other_api, stocked.api, other_api)]
    assert [len(page["recomms"]) for page in pages] == [10, 10, 10, 0]
    assert [page["numberNextRecommsCalls"] for page in pages] == [0, 1, 2, 3]
    assert len({item for page in pages for item in ids(page)}) == 30
    stocked.refused(400, "POST", "/recomms/next/items/not-a-uuid")
    stocked.refused(404, "POST", f"/recomms/next/items/{uuid.uuid4()}")


def test_deleting_a_user_removes_their_events_and_impressions(trained, other_api):
    stored = trained.for_user("a0")
    next_page(trained, trained.api, stored)
    still_buffered = other_api.ok("GET", f"/{trained.id}/recomms/users/a0/items/")
    trained.call("DELETE", "/users/a0")
    trained.call("PUT", "/users/a0")
    assert trained.counts() == (60, 40, 472)
    for answer in (stored, still_buffered):
        trained.refused(404, "POST", f"/recomms/next/items/{answer['recommId']}")


def test_rotation_holds_back_what_was_just_shown(trained, other_api):
    first = ids(trained.for_user("a0", count=4))
    second = ids(trained.for_user("a0", count=4, rotationRate=1))
    assert not set(first) & set(second)
    assert ids(trained.for_user("a0", count=4, rotationRate=1, rotationTime=1e-6)) == first
    next_page(trained, trained.api, trained.for_user("a1"))  # waits until all are stored
    elsewhere = other_api.ok(
        "GET", f"/{trained.id}/recomms/users/a0/items/?count=32&rotationRate=1"
    )
    assert set(ids(elsewhere)[-8:]) == {*first, *second}


def test_user_impact_moves_a_list_from_the_item_to_the_user(trained):
    def groups(impact):
        return {
            item[0] for item in ids(trained.for_item("B0", targetUserId="a0", userImpact=impact))
        }

    assert (groups(0), groups(1)) == ({"B"}, {"A"})


@pytest.mark.parametrize("recipe", [{"algorithm": "popular"}, None])
def test_diversity_mixes_the_groups(trained, recipe):
    model = recipe and trained.train(recipe)
    plain = ids(trained.for_user("a0", count=4, model=model))
    diverse = ids(trained.for_user("a0", count=4, model=model, diversity=0.9))
    assert (diverse[0], len(set(diverse))) == (plain[0], 4)
    assert {item[0] for item in diverse[:2]} == {"A", "B"}


def test_min_relevance_shortens_the_list(trained):
    low, medium, high = (
        ids(trained.for_user("a0", count=40, minRelevance=level))
        for level in ("low", "medium", "high")
    )
    assert 0 < len(high) <= len(medium) < len(low)
    assert {item[0] for item in high} == {"A"}
    assert trained.for_user("stranger", cascadeCreate=True, minRelevance="medium")["recomms"] == []


def test_the_popular_logic_is_the_same_for_everyone(trained):
    options = {"logic": {"name": "recombee:popular"}, "excludeSeen": False}
    assert ids(trained.for_user("a0", **options)) == ids(trained.for_user("b0", **options))


def test_a_scenario_adds_its_rules_to_the_requests(stocked, other_api):
    path, popular = f"{stocked.path}/scenarios/sale", stocked.train({"algorithm": "popular"})
    assert "prize" in stocked.api.refused(400, "PUT", path, json={"filter": "'prize' < 3"})
    other_api.ok("PUT", path, json={"filter": "'price' < 3", "model": popular})
    answer = stocked.for_user("a0", scenario="sale", filter="'aisle' == \"B\"")
    assert (sorted(ids(answer)), answer["modelId"]) == (["B0", "B1", "B2"], popular)
    assert stocked.call("GET", "/scenarios/") == [{"id": "sale", "endpoint": "items-to-user"}]
    stocked.api.refused(409, "DELETE", f"{stocked.path}/models/{popular}")
    other_api.ok("DELETE", path)
    assert len(ids(stocked.for_user("a0", scenario="sale"))) == 10


def test_distinct_recomms_holds_for_each_user_in_a_batch(trained):
    requests = [
        {"method": "POST", "path": f"/recomms/users/{user}/items/"} for user in ("a0", "a0", "a1")
    ]
    answers = trained.call("POST", "/batch/", {"requests": requests, "distinctRecomms": True})
    first, second, others = (ids(answer["json"]) for answer in answers)
    assert len({*first, *second}) == 20
    assert others == ids(trained.for_user("a1"))


def test_users_are_recommended_to_a_user_and_to_an_item(trained):
    alike = ids(trained.call("GET", "/recomms/users/a0/users/"))
    assert ({user[0] for user in alike}, "a0" in alike, len(alike)) == ({"a"}, False, 10)
    likely = ids(trained.call("GET", "/recomms/items/B0/users/"))
    assert ({user[0] for user in likely}, len(likely)) == ({"b"}, 10)
    assert not [user for user in likely if "B0" in liked_by(user, EVENTS)]
    trained.call("DELETE", f"/users/{alike[0]}")
    assert len(ids(trained.call("GET", "/recomms/users/a0/users/", count=100))) == 58


def test_an_explanation_names_the_events_behind_a_recommendation(trained):
    trained.view("mixed", "A1")
    trained.view("mixed", "B1", timestamp=1000)
    listed = ids(trained.for_user("mixed", count=40))
    item = next(item for item in listed if item[0] == "B")
    answer = explain(trained, item, "mixed", count=40)
    assert (answer["verdict"], answer["rank"]) == ("recommended", listed.index(item) + 1)
    cause = answer["because"][0]
    assert (cause["itemId"], cause["events"]) == ("B1", [{"kind": "detailView", "timestamp": 1000}])


def test_an_explanation_says_why_an_item_is_missing(stocked):
    last = ids(stocked.for_user("a0", count=40))[-1]
    assert explain(stocked, "nothing")["verdict"] == "unknown"
    assert explain(stocked, min(liked_by("a0", EVENTS)))["verdict"] == "seen"
    assert explain(stocked, last, exclude=[last])["verdict"] == "excluded"
    assert explain(stocked, "B5", filter="'price' > 1 and 'price' > 9")["rules"] == ["'price' > 9"]
    outranked = explain(stocked, last)
    assert (outranked["verdict"], outranked["rank"]) == ("outranked", 32)


IN_ONE_MODE = pytest.mark.parametrize("postgres", ["embedded"], indirect=True)


@IN_ONE_MODE
def test_options_about_a_user_leave_the_items_list_to_a_visitor_without_events(trained):
    plain, about_user = ids(trained.for_item("B0")), {"userImpact": 1, "rotationRate": 1}
    assert ids(trained.for_item("B0", **about_user)) == plain
    assert (
        ids(trained.for_item("B0", targetUserId="new", cascadeCreate=True, **about_user)) == plain
    )


@IN_ONE_MODE
def test_naming_properties_asks_for_them_in_a_list_and_in_an_explanation(stocked):
    [first] = stocked.for_user("a0", count=1, includedProperties="aisle")["recomms"]
    assert first["values"] == {"aisle": "A"}
    declined = stocked.for_user("a0", count=1, includedProperties="aisle", returnProperties=False)
    assert declined["recomms"] == [{"id": first["id"]}]
    options = {"includedProperties": "price", "reqlExpressions": {"twice": "2 * 'price'"}}
    why = explain(stocked, "B5", returnAbGroup=True, **options)
    details = why["values"], why["reqlEvaluations"], why["abGroup"]
    assert details == ({"price": 5}, {"twice": 10}, "default")


@IN_ONE_MODE
def test_no_part_of_a_request_is_passed_over(shop):
    for item in ("tea", "jam"):
        shop.call("PUT", f"/items/{item}")
    asked = {"method": "GET", "path": "/recomms/users/ann/items/", "params": {"count": 1}}
    assert len(ids(shop.call("GET", asked["path"], {"count": 1, "cascadeCreate": True}))) == 1
    answers = shop.call("POST", "/batch/", {"requests": [asked] * 2}, distinctRecomms=True)
    assert {ids(answer["json"])[0] for answer in answers} == {"tea", "jam"}
    assert "Did you mean 'count'?" in shop.refused(400, "GET", asked["path"], cuont=1)
    assert "'model'" in shop.api.refused(400, "POST", f"{shop.path}/rollback", json={"model": "x"})
    assert "'excludeSeen'?" in shop.api.refused(400, "PATCH", shop.path, json={"excludeSen": True})
