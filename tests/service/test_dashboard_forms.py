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
