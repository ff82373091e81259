import pytest
from deployments import eventually
from shops import SMALL_ALS, ids, succeeded, two_tastes

ENDLESS = {"budget": {"trials": 5000}, "strategy": "random", "parallelTrials": 1}
IN_ONE_MODE = pytest.mark.parametrize("postgres", ["embedded"], indirect=True)


def test_tuning_reports_its_trials_and_serves_the_winner(shop):
    shop.submit_upload(two_tastes(users=400))
    job = shop.submit(
        "tuning",
        {"strategy": "gp", "budget": {"trials": 7}, "seed": 1, "metric": "recall@10"},
        wait=200,
    )
    result, trials = succeeded(job), shop.trials(job)
    assert [(trial["number"], trial["status"]) for trial in trials] == [
        (number, "succeeded") for number in range(1, 8)
    ]
    best = max(trials, key=lambda trial: trial["metrics"]["recall@10"])
    assert (result["bestTrial"], job["progress"]) == (best["number"], 1)
    assert result["test"]["model"]["recall@10"] > result["test"]["popularity"]["recall@10"]
    [model] = shop.api.ok("GET", f"{shop.path}/models")
    assert (model["id"], model["active"]) == (result["modelId"], True)
    assert model["metrics"] == result["test"]["model"]
    assert best["params"].items() <= model["params"].items()
    assert shop.for_user("a0")["modelId"] == shop.describe()["activeModel"] == model["id"]


@IN_ONE_MODE
def test_a_space_of_six_points_gives_six_trials(shop):
    shop.upload(two_tastes())
    space = {"factors": [2, 4, 8], "alpha": [1, 10], "regularization": 0.05}
    assert shop.tune(budget={"trials": 20}, space=space)["trials"] == 6


@IN_ONE_MODE
def test_training_on_processes_gives_the_model_that_threads_do(trained):
    other = trained.train(SMALL_ALS | {"backend": "processes"})
    first, second = (
        trained.for_user("a0", model=model, returnScores=True) for model in (None, other)
    )
    assert first["recomms"] == second["recomms"]


@pytest.mark.parametrize(
    ("kind", "body", "named"),
    [
        ("tuning", {"algorithms": ["asl"]}, "'als'"),
        ("tuning", {"strategy": "magic"}, "gp"),
        ("tuning", {"metric": "ndcg"}, "ndcg@10"),
        ("tuning", {"budget": {"trials": 0}}, "budget.trials"),
        ("tuning", {"space": {"factors": {"low": 9, "high": 3}}}, "factors"),
        ("training", {"params": {"factor": 3}}, "'factors'"),
        ("training", {"params": {"alpha": -1}}, "params.alpha"),
        ("tuning", {"promote": "maybe"}, "if-not-worse"),
        ("training", {"metric": "rmse"}, "predicts no ratings"),
        ("training", {}, "no interactions"),
    ],
)
def test_a_job_that_cannot_work_is_refused(shop, kind, body, named):
    assert named in shop.api.refused(400, "POST", f"{shop.path}/{kind}-jobs", json=body)
    assert shop.api.ok("GET", f"{shop.path}/jobs") == []


def test_events_with_no_positive_signal_fail_the_job(shop):
    shop.api.ok("PATCH", shop.path, json={"ratingScale": [1, 5]})
    shop.upload("user,item,rating\nann,tea,1\nann,jam,2\nbo,tea,1\n")
    job = shop.submit("tuning", {}, wait=100)
    assert job["status"] == "failed"
    assert "positive signal" in job["error"]


def test_a_cancelled_job_stops_and_frees_its_worker(shop):
    shop.upload(two_tastes())
    job, queued = shop.submit("tuning", ENDLESS), shop.submit("tuning", ENDLESS)
    eventually(lambda: len(shop.trials(job)) > 2)
    assert shop.upload("user,item\nann,A0\n")["newUsers"] == 1
    for each in (queued, job, job):
        assert shop.api.ok("POST", f"/v1/jobs/{each['id']}/cancel")["status"] == "cancelled"
    trials = shop.trials(job)
    assert "running" not in {trial["status"] for trial in trials}
    model = shop.train()
    assert (shop.trials(job), shop.job(job)["status"]) == (trials, "cancelled")
    assert [stored["id"] for stored in shop.api.ok("GET", f"{shop.path}/models")] == [model]


def test_an_ended_job_cannot_be_cancelled(shop):
    job = shop.submit_upload(two_tastes(), wait=100)
    assert "succeeded" in shop.api.refused(409, "POST", f"/v1/jobs/{job['id']}/cancel")


def test_models_are_promoted_rolled_back_and_deleted(trained, other_api):
    api, path, first = trained.api, trained.path, trained.describe()["activeModel"]

    def answering():
        return other_api.ok("GET", f"/{trained.id}/recomms/users/a0/items/")["modelId"]

    api.refused(409, "POST", f"{path}/rollback")
    second = trained.train(SMALL_ALS | {"seed": 1})  # of the same kind, so it answers at once
    assert answering() == first
    assert api.ok("POST", f"{path}/models/{second}/promote")["active"]
    assert trained.for_user("a0")["modelId"] == second
    eventually(lambda: answering() == second)
    api.refused(409, "DELETE", f"{path}/models/{second}")
    assert api.ok("POST", f"{path}/rollback")["id"] == answering() == first
    assert len(ids(trained.for_user("a0", model=second))) == 10
    api.ok("DELETE", f"{path}/models/{second}")
    trained.refused(404, "GET", "/recomms/users/a0/items/", model=second)
    api.refused(404, "POST", f"{path}/models/{second}/promote")


def test_the_registries_describe_parameters_and_ranges(api):
    als = next(entry for entry in api.ok("GET", "/v1/algorithms") if entry["name"] == "als")
    assert als["params"]["factors"]["type"] == "integer"
    assert als["space"]["factors"]["low"] < als["space"]["factors"]["high"]
    assert als["memory"][0]["bytes"] < als["memory"][1]["bytes"]
    strategies = {entry["name"]: entry for entry in api.ok("GET", "/v1/strategies")}
    assert strategies["gp"]["options"]["acquisition"]["enum"] == ["EI", "EIps"]
