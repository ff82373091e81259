"""A/B tests: who gets which model, what counts, and whether the intervals are honest."""

import uuid
from collections import Counter
from contextlib import closing

import httpx
import numpy as np
import pytest
from deployments import eventually
from shops import Shop, ids, two_tastes
from sqlalchemy import delete, func, select

from app.infra import tables
from app.infra.settings import Settings
from app.services.experiments import records
from app.services.experiments.rates import rates
from app.services.experiments.tallies import Tally
from app.services.service import Service

IN_ONE_MODE = pytest.mark.parametrize("postgres", ["embedded"], indirect=True)


class Lab(Shop):
    def __init__(self, api):
        super().__init__(api)
        self.upload(two_tastes())
        self.models = {"old": self.train(), "new": self.train({"algorithm": "popular"})}

    def start(self, weight=1, **options):
        self.experiment = f"{self.path}/experiments/{(name := uuid.uuid4().hex)}"
        groups = [{"name": "old", "weight": weight}, {"name": "new", "model": self.models["new"]}]
        body = {"id": name, "groups": groups} | options
        self.api.ok("POST", f"{self.path}/experiments", json=body)

    def stop(self):
        self.api.ok("POST", f"{self.experiment}/stop")

    def show(self, user, **options):
        return self.for_user(user, cascadeCreate=True, returnAbGroup=True, **options)

    def respond(self, user, shown, path="/detailviews/", **fields):
        event = {"userId": user, "itemId": ids(shown)[0], "recommId": shown["recommId"]}
        self.call("POST", path, event | {"cascadeCreate": True} | fields)

    def counts(self):
        """Users, lists, clicks and conversions, of the groups that have any."""
        return {
            g["name"]: (
                g["users"],
                g["lists"],
                g["clickRate"]["lists"],
                g["conversionRate"]["lists"],
            )
            for g in self.api.ok("GET", self.experiment)["groups"]
            if g["users"]
        }

    def comes_to(self, counts):
        eventually(lambda: self.counts() == counts, 20)


@pytest.fixture(scope="module")
def shared_lab(api):
    return Lab(api)


@pytest.fixture
def lab(shared_lab):
    yield shared_lab
    for experiment in shared_lab.api.ok("GET", f"{shared_lab.path}/experiments"):
        shared_lab.api.ok("POST", f"{shared_lab.path}/experiments/{experiment['id']}/stop")


@pytest.fixture(scope="module")
def service(deployment):
    opened = Service(Settings(**deployment.settings))
    with closing(opened.database):
        yield opened


def stored(service, lab, table):
    with service.open(lab.id) as session:
        counting = select(func.count()).select_from(table).filter_by(dataset=session.key)
        return session.execute(counting).scalar()


def test_users_are_split_by_weight_and_alike_on_every_process(lab, other_api):
    options = {"count": 1, "cascadeCreate": True, "returnAbGroup": True}
    requests = [
        {"method": "POST", "path": f"/recomms/users/split{n}/items/", "params": options}
        for n in range(200)
    ]

    def groups(api):
        answers = [
            a["json"] for a in api.ok("POST", f"/{lab.id}/batch/", json={"requests": requests})
        ]
        assert all(answer["modelId"] == lab.models[answer["abGroup"]] for answer in answers)
        return [answer["abGroup"] for answer in answers]

    lab.start(weight=4)
    first = groups(lab.api)
    assert groups(other_api) == first
    assert 10 < first.count("new") < 75
    lab.comes_to({name: (n, 2 * n, 0, 0) for name, n in Counter(first).items()})
    lab.stop()
    assert lab.show("split0")["abGroup"] == "default"
    lab.start(weight=4)
    assert groups(lab.api) != first


@IN_ONE_MODE
def test_only_requests_that_leave_the_model_open_take_part(lab):
    def takes_part(answer):
        return answer["abGroup"] != "default"

    lab.api.ok("PUT", f"{lab.path}/scenarios/pinned", json={"model": lab.models["old"]})
    lab.start()
    assert takes_part(lab.for_item("A0", targetUserId="a0", returnAbGroup=True))
    assert not takes_part(lab.for_item("A0", returnAbGroup=True))
    assert not takes_part(lab.call("POST", "/recomms/users/a0/users/", {"returnAbGroup": True}))
    for options in (
        {"model": lab.models["new"]},
        {"scenario": "pinned"},
        {"logic": "news:popular"},
    ):
        assert not takes_part(lab.show("a0", **options))
    first = lab.show("a0", scenario="any")
    second = lab.call("POST", f"/recomms/next/items/{first['recommId']}", {})
    assert (second["abGroup"], second["modelId"]) == (first["abGroup"], first["modelId"])
    lab.comes_to({first["abGroup"]: (1, 2, 0, 0)})
    lab.stop()
    lab.start(scenario="pinned")
    assert takes_part(lab.show("a0", scenario="pinned"))
    assert not takes_part(lab.show("a0"))


def test_a_list_counts_once_and_only_for_its_own_user_and_experiment(lab, service):
    before = lab.show("once")
    lab.start()
    earlier = lab.show("once")
    lab.stop()
    lab.start(convertOn=["purchase", "cartAddition"])
    shown, ignored = lab.show("once"), lab.show("once")
    lab.respond("once", shown, recommId=str(uuid.UUID(shown["recommId"])).upper())
    lab.respond("once", shown, itemId=ids(shown)[1])
    lab.comes_to({shown["abGroup"]: (1, 2, 1, 0)})

    for other in (before, earlier, ignored | {"recommId": "é\0"}):
        lab.respond("once", other)
    lab.respond("stranger", ignored)
    lab.respond("once", ignored, autoPresented=True)
    lab.respond("once", ignored, "/bookmarks/")
    with service.database.writing() as connection:
        connection.execute(delete(tables.impressions))
    for path in ("/cartadditions/", "/purchases/"):
        lab.respond("once", shown, path)
    lab.stop()
    lab.respond("once", ignored)
    assert lab.counts() == {shown["abGroup"]: (1, 2, 1, 1)}


def test_a_merged_user_stays_in_their_group_and_a_deleted_one_leaves_no_trace(lab, service):
    rows = [stored(service, lab, table) for table in (tables.participants, tables.responses)]
    lab.start()
    shown = lab.show("visitor")
    lab.respond("visitor", shown)
    lab.show("visitor")
    lab.comes_to({shown["abGroup"]: (1, 2, 1, 0)})
    lab.call("PUT", "/users/member/merge/visitor", cascadeCreate=True)
    for path in ("/detailviews/", "/purchases/"):
        lab.respond("member", shown, path)
    assert lab.counts() == {shown["abGroup"]: (1, 2, 1, 1)}
    lab.show("member")
    lab.call("DELETE", "/users/member")
    kept = lab.show("kept")
    lab.comes_to({kept["abGroup"]: (1, 1, 0, 0)})
    lab.stop()
    lab.call("DELETE", "/users/kept")
    assert lab.counts() == {}
    assert [stored(service, lab, t) for t in (tables.participants, tables.responses)] == rows


def test_a_deleted_experiment_is_purged_and_others_stay(lab, service):
    rows = stored(service, lab, tables.participants)
    lab.start()
    lab.respond("purged", lab.show("purged"))
    assert "Stop it" in lab.api.refused(409, "DELETE", lab.experiment)
    lab.stop()
    lab.api.ok("DELETE", lab.experiment)
    lab.api.refused(404, "GET", lab.experiment)
    records.purge_deleted_experiments(service)
    assert stored(service, lab, tables.participants) == rows


@IN_ONE_MODE
def test_what_would_spoil_an_experiment_is_refused(lab):
    def refusal(status, *groups):
        body = {"id": "x", "groups": groups}
        return lab.api.refused(status, "POST", f"{lab.path}/experiments", json=body)

    a, b = {"name": "a"}, {"name": "b"}
    assert "groups" in refusal(400, a)
    assert "letters, digits" in refusal(400, a, {"name": "spring sale"})
    assert "name of its own" in refusal(400, a, a)
    assert "name of its own" in refusal(400, a, {"name": "default"})
    assert "no model" in refusal(404, a, b | {"model": "none"})
    lab.start()
    assert "Stop it first" in refusal(409, a, b)
    assert "experiment" in lab.api.refused(409, "DELETE", f"{lab.path}/models/{lab.models['new']}")


@IN_ONE_MODE
def test_the_dashboard_runs_an_experiment_and_sets_freshness(lab, deployment):
    origin, pages = {"origin": str(lab.api.base_url)}, f"/ui/datasets/{lab.id}"
    options = {"headers": origin, "trust_env": False, "verify": False, "follow_redirects": True}
    with httpx.Client(base_url=lab.api.base_url, **options) as browser:
        browser.post("/ui/sign-in", data={"key": deployment.key})
        form = {"id": "spring", "name-0": "A", "name-1": "B", "weight-1": "1.0"}
        form |= {f"model-{n}": model for n, model in enumerate(lab.models.values())}
        assert "Results of spring" in browser.post(f"{pages}/experiments", data=form).text
        for user in (f"page{n}" for n in range(70)):
            lab.respond(user, lab.show(user, count=1))
        page = browser.post(f"{pages}/experiments/spring/stop").text
        assert all(text in page for text in ("<b>100.00%</b>", "unclear", "Promote"))
        page = browser.post(f"{pages}/freshness", data={"retrainEveryHours": "6"}).text
        assert "RECENGINE_AUTOMATIC_JOBS is off" in page
    assert lab.api.ok("GET", f"{lab.path}/freshness")["retrainEveryHours"] == 6


def simulated(rng, users, rate):
    """A few users see most lists, and some click on far more of theirs than others do."""
    lists = np.ceil(rng.lognormal(1, 1, users)).astype(int)
    clicks = rng.binomial(lists, rng.beta(0.5, 0.5 / rate - 0.5, users))
    totals = Counter()
    for pair, times in Counter(zip(lists.tolist(), clicks.tolist(), strict=True)).items():
        totals.update({name: times * term for name, term in Tally(0, *pair).terms().items()})
    return totals


def test_intervals_hold_the_truth_though_a_users_lists_go_alike():
    rng = np.random.default_rng(0)
    runs = [rates([simulated(rng, 300, r) for r in (0.1, 0.1, 0.2)], "clicks") for _ in range(400)]
    assert 0.91 < np.mean([low < 0.1 < high for low, high in (r[0].interval for r in runs)]) < 0.98
    assert np.mean([run[1].verdict != "unclear" for run in runs]) < 0.05
    assert np.mean([run[2].verdict == "better" for run in runs]) > 0.8


def test_without_clicks_or_users_nothing_is_claimed():
    def group(users):
        return Counter({name: users * term for name, term in Tally(0, 1000).terms().items()})

    quiet, few, nobody = rates([group(20), group(9), group(0)], "clicks")
    assert quiet.interval == pytest.approx((0, 0.18), abs=0.005)
    assert (few.value, few.interval, few.verdict, nobody.value) == (0, None, "unclear", None)
