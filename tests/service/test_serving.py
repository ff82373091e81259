import io

import pyarrow.csv
import pytest
from shops import SMALL_ALS, ids, liked_by, two_tastes

import recengine

EVENTS = two_tastes()
ALL_ITEMS = {f"{group}{number}" for group in "AB" for number in range(20)}


def test_groups_with_disjoint_tastes_get_their_own_items(trained):
    for user, group in (("a0", "A"), ("b0", "B")):
        assert {item[0] for item in ids(trained.for_user(user))} == {group}
        similar = ids(trained.for_item(f"{group}0"))
        assert {item[0] for item in similar} == {group}
        assert f"{group}0" not in similar


@pytest.mark.parametrize("algorithm", ["als", "popular", None])
@pytest.mark.parametrize("count", [1, 10, 32, 500])
def test_lists_are_full_and_hold_nothing_seen_or_twice(shop, algorithm, count):
    shop.upload(EVENTS)
    if algorithm:
        shop.train({"algorithm": algorithm})
    shop.call("PUT", "/items/new")
    eligible = (ALL_ITEMS | {"new"}) - liked_by("a0", EVENTS)
    listed = ids(shop.for_user("a0", count=count))
    assert len(listed) == len(set(listed)) == min(count, len(eligible))
    assert set(listed) <= eligible


@pytest.mark.parametrize("recipe", [SMALL_ALS, {"algorithm": "popular", "params": {}}])
def test_the_route_the_library_and_a_reloaded_model_agree(deployment, shop, recipe):
    shop.upload(EVENTS)
    [stored] = (deployment.folder / "data").glob(f"**/models/{shop.train(recipe)}/model")
    reloaded = recengine.Model.load(stored)
    data = recengine.Dataset.from_frame(pyarrow.csv.read_csv(io.BytesIO(EVENTS.encode())))
    fresh = recengine.train(data, recipe["algorithm"], **recipe["params"])
    for user in ("a0", "a7", "b3"):
        served = ids(shop.for_user(user))
        assert (
            served == reloaded.recommend_from(liked_by(user, EVENTS)) == fresh.recommend([user])[0]
        )
    assert ids(shop.for_item("A3")) == reloaded.similar("A3")
    assert len(reloaded.users) == 0


def test_two_clicks_give_a_new_user_a_personal_list_on_every_process(trained, other_api):
    path = f"/{trained.id}/recomms/users/newcomer/items/?returnScores=true"
    first = other_api.ok("GET", path + "&cascadeCreate=true")
    assert {recomm["source"] for recomm in first["recomms"]} == {"popularity"}
    trained.view("newcomer", "B1")
    trained.view("newcomer", "B2")
    second = other_api.ok("GET", path)
    assert {(recomm["id"][0], recomm["source"]) for recomm in second["recomms"]} == {("B", "model")}
    assert not {"B1", "B2"} & set(ids(second))


def test_a_user_who_has_seen_everything_gets_nothing_and_others_are_served(trained):
    trained.upload("user,item\n" + "".join(f"glutton,{item}\n" for item in ALL_ITEMS))
    requests = [
        {"method": "GET", "path": f"/recomms/users/{user}/items/"} for user in ("glutton", "a0")
    ]
    answers = trained.call("POST", "/batch/", {"requests": requests})
    assert [len(answer["json"]["recomms"]) for answer in answers] == [0, 10]


def test_a_deleted_item_is_gone_from_the_very_next_answer(trained, other_api):
    for path in ("users/a0", "items/A0"):
        url = f"/{trained.id}/recomms/{path}/items/"
        before = other_api.ok("GET", url)
        top = ids(before)[0]
        trained.call("DELETE", f"/items/{top}")
        after = ids(other_api.ok("GET", url))
        assert (len(after), top in after) == (10, False)
    assert trained.train()


def test_scores_fall_and_say_where_they_come_from(trained):
    trained.call("PUT", "/items/older")
    trained.call("PUT", "/items/newer")
    recomms = trained.for_user("a0", count=50, returnScores=True)["recomms"]
    scores = [recomm["score"] for recomm in recomms if recomm["source"] == "model"]
    assert (len(scores), scores) == (32, sorted(scores, reverse=True))
    assert [(r["id"], r["source"]) for r in recomms[32:]] == [
        ("newer", "popularity"),
        ("older", "popularity"),
    ]


def test_seen_items_can_be_let_in_by_request_or_by_default(trained):
    seen = liked_by("a0", EVENTS)
    assert seen & set(ids(trained.for_user("a0", excludeSeen=False)))
    trained.api.ok("PATCH", trained.path, json={"excludeSeen": False})
    assert seen & set(ids(trained.for_user("a0")))
    assert not seen & set(ids(trained.for_user("a0", excludeSeen=True)))


def test_exclude_takes_a_list_however_it_is_written(trained):
    first, second, *rest = ids(trained.for_user("a0", count=12))
    url = f"/{trained.id}/recomms/users/a0/items/?exclude="
    for query in (f"{first},{second}", f"{first}%2C{second}", f"{first}&exclude={second},unknown"):
        assert ids(trained.api.ok("GET", url + query)) == rest
    assert ids(trained.for_user("a0", exclude=[first, second])) == rest


def test_a_low_rating_is_seen_but_not_liked(trained):
    for item, rating in (("A1", -1), ("A2", -1), ("A3", -1), ("B1", 1)):
        body = {"userId": "critic", "itemId": item, "rating": rating, "cascadeCreate": True}
        trained.call("POST", "/ratings/", body)
    listed = ids(trained.for_user("critic", count=40))
    assert {item[0] for item in listed[:10]} == {"B"}
    assert set(listed) == ALL_ITEMS - {"A1", "A2", "A3", "B1"}


def test_a_very_long_history_is_served_with_all_of_it_excluded(shop):
    shop.upload(EVENTS + "".join(f"heavy,item{n}\nlight,item{n + 5}\n" for n in range(2500)))
    shop.train()
    assert len(ids(shop.for_user("heavy", count=100))) == 45


def test_without_a_model_lists_come_from_cooccurrence(shop):
    assert shop.for_user("ann", cascadeCreate=True)["recomms"] == []
    shop.upload(EVENTS)
    for answer in (shop.for_user("b0", returnScores=True), shop.for_item("B0", returnScores=True)):
        assert answer["modelId"] is None
        assert {(r["id"][0], r["source"]) for r in answer["recomms"]} == {("B", "co-occurrence")}


@pytest.mark.parametrize(
    ("status", "path", "options", "named"),
    [
        (404, "users/nobody", {}, "cascadeCreate"),
        (404, "items/nothing", {}, "cascadeCreate"),
        (400, "users/not*valid", {"cascadeCreate": True}, "not*valid"),
        (400, "users/a%00", {}, "userId"),
        (400, "users/a0", {"count": 0}, "count"),
        (400, "users/a0", {"count": 10_001}, "count"),
        (400, "users/a0", {"cuont": 5}, "cuont"),
        (404, "users/a0", {"model": "none"}, "model"),
        (400, "users/a0", {"userImpact": 0.5}, "userImpact"),
        (400, "users/a0", {"logic": "magic"}, "recombee:default"),
        (400, "users/a0", {"expertSettings": {"a": 1}}, "expertSettings"),
        (400, "users/a0", {"filter": "1 +"}, "column 4"),
        (400, "users/a0", {"filter": "1"}, "boolean"),
        (400, "users/a0", {"returnProperties": True, "includedProperties": ["size"]}, "size"),
    ],
)
def test_a_bad_request_is_refused_by_name(shop, status, path, options, named):
    shop.view("a0", "A0")
    assert named in shop.refused(status, "POST", f"/recomms/{path}/items/", options)


def test_without_a_model_or_events_lists_come_from_content(shop):
    shop.upload("id,tags\ntea,hot|wet\nsoup,hot|wet\nrye,cold|dry\nloaf,cold|dry\n", kind="items")
    shop.view("ann", "loaf")
    for answer in (
        shop.for_item("loaf", returnScores=True),
        shop.for_user("ann", returnScores=True),
    ):
        assert [recomm["source"] for recomm in answer["recomms"]] == ["content"] + [
            "popularity"
        ] * 2
        assert ids(answer)[0] == "rye"
    because = shop.call("GET", "/recomms/users/ann/items/rye/explanation/")["because"]
    assert [cause["itemId"] for cause in because] == ["loaf"]
