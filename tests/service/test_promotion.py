"""What a job tells and stores, and when its model goes live. The tests run the jobs themselves."""

from contextlib import closing

import pytest
from benches import KilledError
from deployments import Deployment
from shops import Shop, succeeded, two_tastes

from app.infra.settings import Settings
from app.services import jobs
from app.services.leases import Lease
from app.services.service import Service
from workers.tasks import training
from workers.tasks.__main__ import perform

POPULAR, KNN = {"algorithm": "popular"}, {"algorithm": "item-knn"}
ITEMS = "item,brand\n" + "".join(f"{g}{n},{g}\n" for g in "AB" for n in range(20))


class Bench(Shop):
    def __init__(self, api, service):
        super().__init__(api)
        self.service = service

    def run(self, job):
        perform(Lease.claim(self.service, job["id"], "here"))
        return self.job(job)

    def upload(self, content, **query):
        return succeeded(self.run(self.submit_upload(content, **query)))

    def train(self, recipe, **options):
        return succeeded(self.run(self.submit("training", recipe | options)))

    def tune(self, algorithm, **options):
        plan = {"algorithms": [algorithm], "strategy": "random", "budget": {"trials": 2}}
        return succeeded(self.run(self.submit("tuning", plan | options)))

    def active(self):
        return self.describe()["activeModel"]


@pytest.fixture(scope="module")
def workerless(tmp_path_factory):
    """On SQLite alone: nothing here differs between the databases."""
    deployment = Deployment(tmp_path_factory.mktemp("promotion"), has_worker=False)
    with closing(deployment):
        service = Service(Settings(**deployment.start().settings))
        with closing(service.database):
            yield deployment.api, service


@pytest.fixture
def shop(workerless):
    shop = Bench(*workerless)
    shop.upload(two_tastes(users=400))
    return shop


def code(result):
    assert result["active"] == result["promotion"]["promoted"]
    assert result["summary"].endswith(result["promotion"]["reason"])
    return result["promotion"]["code"]


def test_a_better_model_goes_live_and_a_worse_one_is_only_stored(shop):
    first = shop.train(POPULAR)
    better, worse = shop.tune("item-knn"), shop.tune("popular")
    assert [code(result) for result in (first, better, worse)] == ["first", "not-worse", "worse"]
    assert shop.active() == better["modelId"] == worse["promotion"]["previousModel"]
    assert worse["test"]["active"] == better["test"]["model"]
    assert "test" not in first

    unmeasured, stored, _ = shop.api.ok("GET", f"{shop.path}/models")
    assert unmeasured["evaluation"] is None
    assert stored["promotion"] == better["promotion"]
    assert stored["evaluation"]["comparisons"] == better["comparisons"]
    low, high = stored["evaluation"]["intervals"]["ndcg@10"]
    assert low < stored["metrics"]["ndcg@10"] < high
    assert shop.api.ok("POST", f"{shop.path}/rollback")["id"] == first["modelId"]


def test_a_job_can_ask_for_always_never_or_a_floor(shop):
    assert code(shop.train(KNN, promote="never")) == "never"
    assert shop.tune("item-knn", floor=0.99)["promotion"]["belowFloor"]
    assert shop.active() is None
    shop.train(KNN)
    assert shop.tune("popular", promote="always")["modelId"] == shop.active()
    assert code(shop.tune("item-knn", constraints={"recall@10": {"min": 1.1}})) == "constraints"


def test_a_training_job_can_go_through_the_same_gate(shop):
    shop.train(POPULAR)
    assert code(shop.train(KNN)) == "not-first"
    gated = [shop.train(recipe, promote="if-not-worse") for recipe in (KNN, KNN, POPULAR)]
    assert list(map(code, gated)) == ["not-worse", "same-recipe", "worse"]
    assert shop.active() == gated[1]["modelId"]


def test_data_too_small_to_test_on_fails_only_a_job_that_asks_for_figures(workerless):
    shop = Bench(*workerless)
    shop.upload("user,item\nann,tea\nbo,jam\n")
    gated = [shop.train(recipe, promote="if-not-worse") for recipe in (POPULAR, KNN)]
    assert list(map(code, gated)) == ["first", "not-compared"]
    assert "nothing to measure" in shop.run(shop.submit("training", KNN | {"floor": 0.1}))["error"]


def test_a_model_of_a_sample_must_match_the_active_one_on_all_the_data(shop):
    shop.train(KNN)
    result = shop.tune("item-knn", filters={"sampleUsers": 3})
    assert code(result) == "worse"
    assert result["split"]["test"]["users"] > 3 >= result["split"]["validation"]["users"]


def test_the_active_recipe_gets_its_properties_or_is_said_to_lack_them(shop):
    shop.upload(ITEMS, kind="items")
    shop.train({"algorithm": "content-knn"})
    assert code(shop.tune("popular")) == "worse"
    shop.call("DELETE", "/items/properties/brand")
    result = shop.tune("item-knn")
    assert code(result) == "not-compared"
    assert "item properties" in result["promotion"]["reason"]


@pytest.mark.parametrize(
    ("algorithm", "expected"), [("item-knn", "worse"), ("content-knn", "not-compared")]
)
def test_a_model_promoted_while_the_job_ran_is_the_one_to_beat(
    shop, monkeypatch, algorithm, expected
):
    shop.upload(ITEMS, kind="items")
    shop.train(POPULAR)
    other, run_study = shop.train({"algorithm": algorithm})["modelId"], training.run_study

    def promote_meanwhile(*arguments, **options):
        shop.api.ok("POST", f"{shop.path}/models/{other}/promote")
        return run_study(*arguments, **options)

    monkeypatch.setattr(training, "run_study", promote_meanwhile)
    assert (code(shop.tune("popular")), shop.active()) == (expected, other)


def test_a_job_tells_how_it_is_going_and_what_happened(shop, monkeypatch):
    seen, record = [], Lease.record

    def watch(lease, trial):
        seen.append(shop.job({"id": lease.job.id}))
        record(lease, trial)

    monkeypatch.setattr(Lease, "record", watch)
    budget = {"trials": 3, "seconds": 500}
    result = shop.tune("item-knn", budget=budget, parallelTrials=1)
    activity, ended = seen[-1]["activity"], shop.job(seen[-1])
    assert (activity["stage"], activity["budget"], activity["trials"]) == ("searching", budget, 2)
    assert activity["best"] in result["bestSoFar"]
    assert seen[-1]["workers"] == 1
    assert 0 <= seen[-1]["secondsLeft"] <= 500 + activity["embeddingSeconds"]
    assert (ended["activity"], ended["secondsLeft"], ended["workers"]) == (None, None, 0)
    assert ended["secondsSpent"] >= result["bestSoFar"][-1]["seconds"] > 0
    assert (
        result["bestSoFar"][-1]["trial"] == result["tried"][0]["bestTrial"] == result["bestTrial"]
    )
    names = [segment["name"] for segment in result["segments"]]
    assert names == ["lightUsers", "headItems", "tailItems"]  # everyone has eight events


def test_a_time_budget_moves_progress_on_between_trials(shop):
    job = shop.submit("tuning", {})
    lease = Lease.claim(shop.service, job["id"], "here")
    lease.report_activity(budget={"trials": None, "seconds": 900}, embeddingSeconds=100)
    lease.update(seconds_spent=400)
    found = shop.job(job)
    assert (found["progress"], found["secondsLeft"]) == pytest.approx((0.4, 600), rel=0.1)
    lease.fail("enough")


def test_a_search_is_given_the_best_trials_of_earlier_jobs(shop):
    older = shop.tune("item-knn", budget={"trials": 5})
    shop.tune("popular")
    with shop.service.open(shop.id) as session:
        found = jobs.precedents(session)
    assert [trial["algorithm"] for trial in found][-4:] == ["popular"] + ["item-knn"] * 3
    assert found[-3]["number"] == older["bestTrial"]


def test_a_tuning_job_needs_no_body(shop):
    job = shop.api.ok("POST", f"{shop.path}/tuning-jobs")
    assert (job["kind"], job["dataset"], job["request"]) == ("tuning", shop.id, {})


def test_a_trial_that_keeps_killing_its_process_fails_and_the_search_goes_on(shop, monkeypatch):
    plan = {"algorithms": ["item-knn"], "strategy": "random", "parallelTrials": 1}
    job, record = shop.submit("tuning", plan | {"budget": {"trials": 3}}), Lease.record

    def die_in_trial_two(lease, trial):
        record(lease, trial)
        if trial.number == 2:
            raise KilledError

    monkeypatch.setattr(Lease, "record", die_in_trial_two)
    for _ in range(2):
        lease = Lease.claim(shop.service, job["id"], "here")
        with pytest.raises(KilledError):
            training.tune(lease)
        lease.release(crashed=True)
    monkeypatch.undo()
    model = succeeded(shop.run(job))["modelId"]
    trials = shop.trials(job)
    assert [trial["status"] for trial in trials] == ["succeeded", "failed", "succeeded"]
    assert "memory" in trials[1]["error"]
    assert [stored["id"] for stored in shop.api.ok("GET", f"{shop.path}/models")] == [model]
