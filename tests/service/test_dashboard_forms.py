"""What the dashboard's forms ask of the services, and its pages on both databases."""

import re
from contextlib import closing

import httpx
import psycopg2
import pytest
from shops import succeeded, two_tastes
from starlette.datastructures import QueryParams

from app.web.plans import request_of
from recengine.errors import InvalidInputError


@pytest.fixture
def member(api, deployment, shop):
    """Its paths are within the shop's pages."""
    base, origin = f"{api.base_url}/ui/datasets/{shop.id}", {"origin": str(api.base_url)}
    with httpx.Client(base_url=base, headers=origin, trust_env=False, verify=False) as client:
        client.post(f"{api.base_url}/ui/sign-in", data={"key": deployment.key})
        yield client


def job_after(answer):
    assert answer.status_code == 303, answer.text
    return {"id": answer.headers["location"].removeprefix("/ui/jobs/")}


def test_the_expert_form_becomes_the_request_that_the_api_takes():
    form = QueryParams(
        "algorithms=als&strategy=gp&gp.initialTrials=3&pso.particles=9&budget.trials=40&seed="
        "&space.als.factors=16&space.als.score=dot, cosine&space.ease.regularization=5"
        "&space.als.alpha.low=1&space.als.alpha.high=5&space.als.alpha.log=false&narrowing=on"
        "&constraint.0=coverage@10&constraint.0.min=0.2&constraint.1=latency&split.method=users"
    )
    space = {
        "factors": 16,
        "score": ["dot", "cosine"],
        "alpha": {"low": 1, "high": 5, "log": False},
    }
    assert request_of(form).model_dump(exclude_unset=True) == {
        "algorithms": ["als"],
        "strategy": "gp",
        "strategyOptions": {"initialTrials": 3},
        "budget": {"trials": 40},
        "space": {"als": space},
        "narrowing": {},
        "constraints": {"coverage@10": {"min": 0.2}},
        "split": {"method": "users"},
    }
    with pytest.raises(InvalidInputError, match="values or a range"):
        request_of(QueryParams("algorithms=als&space.als.alpha=1&space.als.alpha.low=2"))


def test_one_button_starts_auto_and_another_cancels_it(member, shop, api):
    shop.upload(two_tastes())
    job = job_after(member.post("/tune", data={"budget.seconds": "300"}))
    assert shop.job(job)["request"] == {"budget": {"seconds": 300}}
    address = f"{api.base_url}/ui/jobs/{job['id']}"
    assert "Cancel job" in member.get(address).text
    assert "It was cancelled" in member.post(f"{address}/cancel", follow_redirects=True).text


def test_every_page_answers_before_there_is_data_and_before_there_is_a_model(member, shop, api):
    def texts():
        front = member.get(str(member.base_url).rstrip("/")).text
        paths = {*re.findall(f'href="(/ui/datasets/{shop.id}[^"?]*)"', front), "/ui"}
        pages = [member.get(f"{api.base_url}{path}", headers={"x-in-place": ""}) for path in paths]
        assert len(pages) >= 10
        return "".join(page.raise_for_status().text for page in pages)

    assert "Nothing to learn from yet" in texts()
    shop.upload(two_tastes())
    assert "By co-occurrence" in texts()


def test_settings_are_saved_and_a_dataset_is_deleted_only_by_name(member, shop, api):
    member.post("/settings", data={"ratingScale": "0.5, 5", "kindWeights.purchase": "7.125"})
    saved = shop.describe()
    assert (saved["ratingScale"], saved["kindWeights"]["purchase"]) == ([0.5, 5], 7.125)
    assert 'value="7.125"' in member.get("/settings").text
    assert member.post("/delete", data={"confirmation": "yes"}).status_code == 400
    member.post("/delete", data={"confirmation": shop.id})
    api.refused(404, "GET", shop.path)


def test_an_experiment_is_run_and_its_winner_promoted(member, shop, api):
    shop.upload(two_tastes())
    old, new = (shop.train({"algorithm": "popular"}) for _ in range(2))
    groups = {"name-0": "A", "model-0": old, "name-1": "B", "model-1": new, "weight-1": "3"}
    member.post("/experiments", data=groups | {"id": "spring", "name-2": "C", "model-2": ""})
    started = api.ok("GET", f"{shop.path}/experiments/spring")["groups"]
    assert [(group["model"], group["weight"]) for group in started] == [(old, 1), (new, 3)]
    assert "data-refresh" in member.get("/experiments").text
    assert "is running" in member.get("/models").text
    stopped = member.post("/experiments/spring/stop", follow_redirects=True).text
    assert re.findall(r"/models/(\w+)/promote", stopped) == [new]
    member.post(f"/models/{new}/promote")
    assert shop.describe()["activeModel"] == new
    member.post("/experiments/spring/delete")
    assert api.ok("GET", f"{shop.path}/experiments") == []


def test_freshness_is_saved_and_an_emptied_field_returns_to_its_default(member, shop, api):
    def saved(**form):
        member.post("/freshness", data=form)
        found = api.ok("GET", f"{shop.path}/freshness")
        return found["retrainEveryHours"], found["keepRecipe"]

    assert saved(retrainEveryHours="0.5", keepRecipe="true") == (0.5, True)
    assert 'value="0.5"' in member.get("/automation").text
    assert saved(retrainEveryHours="", keepRecipe="") == (24, False)
    refusal = member.post("/webhook", data={"url": "http://127.0.0.1:1/"})
    assert (refusal.status_code, "RECENGINE_WEBHOOK_HOSTS" in refusal.text) == (400, True)


def test_a_database_is_added_and_imported_and_its_password_is_not_shown(member, shop, postgres):
    if postgres is None:
        pytest.skip("needs PostgreSQL")
    url = postgres.new_database()
    with closing(psycopg2.connect(url)) as connection, connection:
        connection.cursor().execute("CREATE TABLE orders AS SELECT 'ann' AS who, 'tea' AS item")
    source = {"source": "orders", "url": url, "password": "hunter2", "table": "orders"}
    member.post("/sources", data=source | {"options": '{"userColumn": "who"}'})
    job = job_after(member.post("/sources/orders/refresh"))
    assert succeeded(shop.job(job, wait=100))["stored"] == 1
    shown = member.get("/sources").text
    assert "/sources/orders/refresh" in shown
    assert "hunter2" not in shown
    assert member.get("/exports/interactions").text.count("ann") == 1
