"""Messages and leases, with the lanes and the janitor run by the tests themselves."""

import threading
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from benches import Bench, open_service
from deployments import Redis, eventually
from rq.exceptions import StopRequested

from app.infra.queue import RedisQueue
from app.infra.settings import Settings
from app.services import hands, jobs
from app.services.hands import Crew, Hand
from app.services.leases import Lease, LeaseLostError, fair_share
from recengine import InvalidInputError
from recengine.parallel.pool import usable_cores
from recengine.search.tasks import Task
from recengine.search.trials import Trial
from workers import janitor, lanes
from workers.jobs import Supervisor


@pytest.fixture
def shop(postgres, tmp_path):
    service = open_service(tmp_path, postgres)
    with closing(service.database):
        yield Bench(service)


def claimed(shop):
    return Lease.claim(shop.service, shop.do(jobs.add, "training", {}), "machine")


def test_only_the_holder_of_a_lease_writes_and_jobs_share_the_cores(shop):
    service, first = shop.service, claimed(shop)
    job = first.job_id
    assert Lease.claim(service, job, "machine") is None
    first.release(crashed=True)
    second = Lease.claim(service, job, "machine")
    with pytest.raises(LeaseLostError), first.writing():
        pass
    first.fail("too late")
    assert (first.current_status(), second.current_status()) == ("lost", "running")

    assert fair_share(service, "machine")() == usable_cores()
    claimed(shop)
    assert 2 * fair_share(service, "machine")() <= max(usable_cores(), 2)

    second.release(crashed=True)
    (last := Lease.claim(service, job, "machine")).release(crashed=True)
    assert "interrupted 3 times" in jobs.find(service, job)["error"]
    assert last.must_stop()


def test_a_worker_that_only_waited_for_the_database_keeps_its_job(shop, monkeypatch):
    waiting, dead = claimed(shop), claimed(shop)
    for lease in (waiting, dead):
        lease.update(lease_ends_at=0)
    monkeypatch.setattr(janitor, "time", SimpleNamespace(sleep=lambda _: waiting.renew()))
    janitor.recover_jobs(shop.service)
    assert (waiting.current_status(), dead.current_status()) == ("running", "lost")


@pytest.mark.parametrize("postgres", ["rq"], indirect=True)
def test_a_job_in_a_long_transaction_is_not_given_up_on(shop):
    (lease := claimed(shop)).update(lease_ends_at=0)
    with lease.writing():
        assert Lease.expired(shop.service) == []
    assert [late.token for late in Lease.expired(shop.service)] == [lease.token]


@pytest.mark.parametrize("postgres", ["rq"], indirect=True)
def test_training_goes_on_while_the_database_restarts(shop, postgres):
    lease = claimed(shop)
    postgres.stop()
    try:
        lease.report_progress(0.5)
        lease.report_activity(stage="training")
        assert fair_share(shop.service, "machine")() == usable_cores()
    finally:
        postgres.start()
    lease.report_activity(trials=0)
    assert jobs.find(shop.service, lease.job_id)["activity"] == {"stage": "training", "trials": 0}


def test_hosts_need_not_agree_on_the_time(shop, monkeypatch):
    lease, now = claimed(shop), time.time()
    (crew := Crew(lease)).want(1)
    (hand := Hand.join(shop.service, "another", [])).report(slots=1)
    lease.record(trial := Trial(number=1, algorithm="als", params={}))
    crew.give(Task(trial=trial, metric="ndcg@10", deadline=now + 60), hand.token)
    ahead = SimpleNamespace(time=lambda: time.time() + 3600)
    for module in (hands, jobs):
        monkeypatch.setattr(module, "time", ahead)
    assert hand.task(1).deadline == pytest.approx(now + 3660, abs=100)
    assert jobs.find(shop.service, lease.job_id)["seconds_spent"] < 1000


@pytest.fixture
def queue(require_programs):
    require_programs("redis-server")
    server = Redis()
    try:
        yield RedisQueue(Settings(redis_url=server.url))
    finally:
        server.stop()


@pytest.mark.parametrize("postgres", ["embedded"], indirect=True)
def test_a_ready_job_has_one_message_and_gets_another_if_it_is_lost(shop, queue):
    shop.service.queue, messages = queue, queue.of_lane("models")[0]
    lost, *others = (shop.do(jobs.add, "training", {}) for _ in range(3))
    messages.remove(lost)
    for _ in range(2):
        jobs.wake_ready(shop.service)
    assert messages.job_ids == [*others, lost]


def test_a_redis_that_has_become_a_replica_is_dialled_again(queue, closed_port, caplog):
    before = queue.redis.client_id()
    queue.redis.replicaof("127.0.0.1", closed_port)
    for _ in range(2):
        queue.wake("models", "job")
    assert queue.redis.client_id() != before
    assert len(caplog.records) == 1


def test_an_unknown_option_in_the_url_is_refused_at_the_start():
    with pytest.raises(InvalidInputError, match="RECENGINE_REDIS_URL"):
        RedisQueue(Settings(redis_url="redis://127.0.0.1:1/0?colour=red"))


class OneJob:
    """Stands in for a supervisor, and notes what Redis holds while the job runs."""

    def __init__(self, queue, lane):
        self.lane, self.stopping, self._redis = lane, threading.Event(), queue.redis
        port = queue.redis.connection_pool.connection_kwargs["port"]
        self.service = SimpleNamespace(settings=Settings(redis_url=f"redis://127.0.0.1:{port}"))

    adopt_thread = Supervisor.adopt_thread

    def run(self, job_id):
        traces = "rq:job:*", "rq:wip:*", "rq:execution*", "*:intermediate"
        self.seen = job_id, [key for each in traces for key in self._redis.keys(each)]
        self.stopping.set()
        raise StopRequested


@pytest.mark.parametrize("name", ["imports", "models"])
def test_a_lane_says_why_it_waits_and_leaves_rq_nothing_to_time_out(
    queue, name, caplog, monkeypatch
):
    monkeypatch.setattr(lanes, "_RETRY_SECONDS", 0.01)
    queue.wake(name, "job")
    queue.redis.config_set("maxmemory", 1)
    supervisor = OneJob(queue, name)
    (lane := threading.Thread(target=lanes.work_on_rq, args=(supervisor,), daemon=True)).start()
    eventually(lambda: f"The {name} lane waits for Redis" in caplog.text)
    queue.redis.config_set("maxmemory", 0)
    eventually(lambda: not lane.is_alive())
    assert supervisor.seen == ("job", [])


def test_a_message_can_only_start_a_job(queue, tmp_path):
    queue.of_lane("imports")[0].enqueue("os.mkdir", str(tmp_path / "made"))
    queue.wake("imports", "job")
    supervisor = OneJob(queue, "imports")
    (lane := threading.Thread(target=lanes.work_on_rq, args=(supervisor,), daemon=True)).start()
    eventually(lambda: not lane.is_alive())
    assert (supervisor.seen, list(tmp_path.iterdir())) == (("job", []), [])
