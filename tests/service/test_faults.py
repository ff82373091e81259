"""Processes die and servers go away, and no work is lost or done twice."""

import psutil
import pytest
from deployments import eventually
from shops import Shop, ids, succeeded, two_tastes

from app.infra.queue import RedisQueue
from app.infra.settings import Settings

ENDLESS = {
    "algorithms": ["item-knn"],
    "budget": {"trials": 5000},
    "strategy": "random",
    "parallelTrials": 1,
}


def gone_on(shop, job):
    """Waits until every trial so far, and a new one, has succeeded. Gives those."""
    count = len(shop.trials(job)) + 2  # one more may begin before the fault takes hold

    def succeeded_so_far():
        trials = shop.trials(job)[:count]
        return trials if [trial["status"] for trial in trials] == ["succeeded"] * count else None

    return eventually(succeeded_so_far)


def only(deployment, marker):
    """A process that is about to start another has a twin for a moment."""
    return eventually(lambda: len(found := deployment.descendants(marker)) == 1 and found[0])


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_job_outlives_kills_and_a_restart_with_its_finished_trials(own_deployment):
    deployment = own_deployment(lease_seconds=2).start()
    shop = Shop(deployment.api)
    shop.upload(two_tastes())
    model, before = shop.train({"algorithm": "item-knn"}), ids(shop.for_user("a0"))
    job = shop.submit("tuning", ENDLESS)

    kept = gone_on(shop, job)
    only(deployment, "workers.tasks models").kill()

    gone_on(shop, job)
    worker, task = (only(deployment, m) for m in ("-m workers\n", "workers.tasks models"))
    worker.kill()
    eventually(lambda: is_gone(task))
    if deployment.redis:
        deployment.start_worker()

    gone_on(shop, job)
    started = deployment.descendants("")
    deployment.stop()
    eventually(lambda: all(map(is_gone, started)))
    shop.api = deployment.start().api

    assert gone_on(shop, job)[: len(kept)] == kept
    answer = shop.for_user("a0")
    assert (answer["modelId"], ids(answer)) == (model, before)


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
