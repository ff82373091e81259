"""Each registered algorithm, from a job to lists over HTTP."""

import random
from pathlib import Path

import pytest
from shops import Shop, ids, succeeded, two_tastes

from recengine.algorithms.registry import ALGORITHMS

RATERS = [name for name, algorithm in ALGORITHMS.items() if algorithm.predicts_ratings]


@pytest.fixture(scope="module")
def rated(api):
    """Users rate their own group's items high and the other's low, and everything has properties."""
    shop, rng = Shop(api), random.Random(0)
    rows = []
    for user in (f"{group}{n}" for group in "ab" for n in range(60)):
        own, other = ("A", "B") if user[0] == "a" else ("B", "A")
        ratings = [(f"{own}{n}", rng.choice([4, 5])) for n in rng.sample(range(20), 8)]
        ratings += [(f"{other}{n}", rng.choice([1, 2])) for n in rng.sample(range(20), 2)]
        start = rng.randrange(10**9, 2 * 10**9)
        rows += [f"{user},{item},{stars},{start + n}\n" for n, (item, stars) in enumerate(ratings)]
    shop.upload("user,item,rating,timestamp\n" + "".join(rows))
    items = (f"{group}{n},aisle-{group},{n}\n" for group in "AB" for n in range(20))
    shop.upload("item_id,aisle,price\n" + "".join(items), kind="items")
    users = (f"{group}{n},club-{group}\n" for group in "ab" for n in range(60))
    shop.upload("user_id,club\n" + "".join(users), kind="users")
    return shop


def predict(shop, model, *pairs):
    body = {"model": model, "pairs": [{"userId": user, "itemId": item} for user, item in pairs]}
    answer = shop.api.ok("POST", f"{shop.path}/predictions", json=body)
    return [prediction["rating"] for prediction in answer["predictions"]]


@pytest.mark.parametrize("name", ALGORITHMS)
def test_it_is_trained_stored_and_served_with_a_filter_and_without_torch(deployment, rated, name):
    model = rated.train({"algorithm": name})
    for answer in (
        rated.for_user("a0", model=model, filter="'price' < 15"),
        rated.for_item("B0", model=model, filter="'price' < 15"),
    ):
        assert (answer["modelId"], len(set(ids(answer)))) == (model, 10)
        assert all(int(item[1:]) < 15 for item in ids(answer))
    if name != "popular":
        assert {item[0] for item in ids(rated.for_user("b0", model=model, count=3))} == {"B"}
    for server in deployment.descendants(" serve ") if Path("/proc/self").exists() else ():
        assert "libtorch" not in Path(f"/proc/{server.pid}/maps").read_text()


@pytest.mark.parametrize("name", RATERS)
def test_ratings_are_predicted_from_live_events(rated, name):
    model = rated.train({"algorithm": name, "params": dict(ALGORITHMS[name].rating_params)})
    for item, rating in (("B1", 1), ("B2", 1), ("B3", 1), ("A1", -1), ("A2", -1)):
        event = {"userId": name, "itemId": item, "rating": rating, "cascadeCreate": True}
        rated.call("POST", "/ratings/", event)
    liked, stranger, disliked = predict(
        rated, model, (name, "B9"), ("nobody", "nothing"), (name, "A9")
    )
    assert 1 <= disliked < liked <= 5
    assert 1 <= stranger <= 5


def test_a_rating_model_is_tuned_for_its_error(rated):
    plan = {"algorithms": ["biased-mf"], "metric": "rmse", "budget": {"trials": 3}, "seed": 0}
    job = rated.submit("tuning", plan | {"split": {"method": "random"}}, wait=200)
    result = succeeded(job)
    errors = [trial["metrics"]["rmse"] for trial in rated.trials(job)]
    assert result["validation"]["model"]["rmse"] == min(errors)
    assert result["test"]["model"]["rmse"] < result["test"]["meanRating"]["rmse"]


def test_a_user_with_only_properties_gets_a_personal_list(rated):
    model = rated.train({"algorithm": "demographic"})
    for group in "ab":
        rated.call("POST", "/users/newcomer", {"club": f"club-{group}", "!cascadeCreate": True})
        assert {item[0] for item in ids(rated.for_user("newcomer", model=model))} == {group.upper()}


def test_an_anonymous_session_is_served_from_its_last_clicks(shop):
    walks = ((s, (s + step) % 30, step) for s in range(300) for step in range(6))
    shop.upload(
        "session,item,timestamp\n" + "".join(f"s{s},i{i},{10**9 + t}\n" for s, i, t in walks)
    )
    shop.train({"algorithm": "gru4rec"})
    for number in (7, 8, 9):
        shop.view("visitor", f"i{number}")
    assert ids(shop.for_user("visitor", count=1)) == ["i10"]


@pytest.mark.parametrize(
    ("kind", "body", "reason"),
    [
        ("training", {"algorithm": "biased-mf"}, "ratings"),
        ("training", {"algorithm": "gru4rec"}, "timestamp"),
        ("tuning", {"algorithms": ["demographic"]}, "user properties"),
        ("tuning", {"algorithms": ["als"], "metric": "rmse"}, "predicts no ratings"),
    ],
)
def test_a_job_without_what_its_model_needs_is_refused(shop, kind, body, reason):
    shop.upload(two_tastes())
    assert reason in shop.api.refused(400, "POST", f"{shop.path}/{kind}-jobs", json=body)


def test_a_ranking_model_predicts_no_ratings(trained):
    body = {"pairs": [{"userId": "a0", "itemId": "A0"}]}
    assert "biased-mf" in trained.api.refused(400, "POST", f"{trained.path}/predictions", json=body)
