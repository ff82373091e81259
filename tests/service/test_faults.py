"""Processes die and servers go away, and no work is lost or done twice."""

import psutil
import pytest
from deployments import eventually
from shops import Shop, ids, succeeded, two_tastes

from app.infra.queue import RedisQueue
from app.infra.settings import Settings

SLOW_TRIALS = {
    "budget": {"trials": 8},
    "strategy": "random",
    "seed": 0,
    "parallelTrials": 1,
    "promote": "never",
    "space": {"factors": 8, "iterations": 1000},
}


def finished_trials(shop, job, at_least):
    def enough():
        trials = [trial for trial in shop.trials(job) if trial["status"] == "succeeded"]
        return trials if len(trials) >= at_least else None

    return eventually(enough)


def is_gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def test_a_job_outlives_kills_and_a_restart_with_its_finished_trials(own_deployment):
    deployment = own_deployment(lease_seconds=3).start()
    shop = Shop(deployment.api)
    shop.upload(two_tastes())
    model, before = shop.train(), ids(shop.for_user("a0"))
    job = shop.submit("tuning", SLOW_TRIALS)

    finished_trials(shop, job, 1)
    [task] = deployment.descendants("workers.tasks models")
    task.kill()

    kept = finished_trials(shop, job, 3)
    [worker], [task] = (deployment.descendants(m) for m in ("-m workers\n", "workers.tasks models"))
    worker.kill()
    eventually(lambda: is_gone(task))
    if deployment.redis:
        deployment.start_worker()

    finished_trials(shop, job, 5)
    started = deployment.descendants("")
    deployment.stop()
    eventually(lambda: all(map(is_gone, started)))
    shop.api = deployment.start().api

    assert succeeded(shop.job(job, wait=100))["trials"] == 8
    assert len(finished_trials(shop, job, 8)) == 8
    assert shop.trials(job)[: len(kept)] == kept
    assert len(shop.api.ok("GET", f"{shop.path}/models")) == 2
    answer = shop.for_user("a0")
    assert (answer["modelId"], ids(answer)) == (model, before)


def test_a_trial_that_keeps_killing_its_process_fails_and_the_search_goes_on(deployment, shop):
    shop.upload(two_tastes())
    space = {"factors": 8, "iterations": 3000}
    job = shop.submit("tuning", SLOW_TRIALS | {"budget": {"trials": 2}, "space": space})
    killed = []

    def kill_the_process_in_trial_one():
        if [trial["status"] for trial in shop.trials(job)] == ["running"]:
            for task in deployment.descendants("workers.tasks models"):
                if task.pid not in killed and shop.job(job)["status"] == "running":
                    killed.append(task.pid)
                    task.kill()
        return len(shop.trials(job)) == 2

    eventually(kill_the_process_in_trial_one)
    succeeded(shop.job(job, wait=100))
    first, second = shop.trials(job)
    assert (first["status"], second["status"]) == ("failed", "succeeded")
    assert "memory" in first["error"]


@pytest.fixture
def rq_deployment(deployment):
    if not deployment.redis:
        pytest.skip("the embedded mode has no servers")
    return deployment


def test_a_job_delivered_twice_runs_once(rq_deployment, shop):
    shop.upload(two_tastes())
    queue = RedisQueue(Settings(**rq_deployment.settings))
    job = shop.submit("training", {})
    queue.wake("models", job["id"])
    ended = shop.job(job, wait=100)
    queue.wake("models", job["id"])
    later = shop.train()
    assert shop.job(job) == ended
    stored = [model["id"] for model in shop.api.ok("GET", f"{shop.path}/models")]
    assert stored == [succeeded(ended)["modelId"], later]


def test_a_job_submitted_while_redis_is_down_runs_when_it_is_back(rq_deployment, shop):
    rq_deployment.redis.stop()
    try:
        job = shop.submit_upload(two_tastes())
        assert shop.api.ok("GET", "/ready")["queue"] == "unreachable"
    finally:
        rq_deployment.redis.start()
    succeeded(shop.job(job, wait=100))


def test_without_the_database_reads_get_a_503_and_then_recover(rq_deployment, trained):
    before = ids(trained.for_user("a0"))
    rq_deployment.postgres.stop()
    try:
        trained.refused(503, "GET", "/recomms/users/a0/items/")
        trained.refused(503, "PUT", "/items/tea")
        trained.api.refused(503, "GET", "/ready")
        trained.api.ok("GET", "/health")
    finally:
        rq_deployment.postgres.start()
    assert ids(trained.for_user("a0")) == before
    assert trained.train()
