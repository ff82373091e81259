"""One job's trials on several workers. The first tests play every worker's part themselves."""

import threading
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from deployments import Deployment, eventually
from shops import Shop, succeeded, two_tastes

from app.infra.schema import migrate
from app.infra.settings import Settings
from app.services import datasets, jobs
from app.services.config import DatasetSettings
from app.services.hands import Crew, Hand
from app.services.leases import Lease, LeaseLostError, fair_share
from app.services.service import Service
from recengine.parallel.pool import usable_cores
from recengine.search.runners import PROCESS_DIED
from recengine.search.tasks import Task
from recengine.search.trials import Trial
from workers.spreading import SpreadRunner, work_as_hand

FOLD = SimpleNamespace(train=SimpleNamespace(event_count=1))


def one_core():
    return 1


def ended(trial, by):
    return trial.model_copy(update={"status": "succeeded", "params": {"by": by}})


class Gates:
    """Stands in for `run_trial`: a trial ends when its gate is opened."""

    def __init__(self):
        self.begun, self._gates = [], [threading.Event() for _ in range(10)]

    def __call__(self, task, *_):
        self.begun.append(task.trial.number)
        assert self._gates[task.trial.number].wait(30)
        return ended(task.trial, "process")

    def open(self, *numbers):
        for number in numbers or range(len(self._gates)):
            self._gates[number].set()


class Searching:
    """A tuning job, as the worker that holds its lease runs it."""

    def __init__(self, service, job):
        self.job, self.lease = job, Lease.claim(service, job, "first")
        Crew(self.lease).want(9)
        self.runner = SpreadRunner(self.lease, FOLD, one_core, None)

    def start(self, number):
        trial = Trial(number=number, algorithm="als", params={})
        self.lease.record(trial)
        self.runner.start(Task(trial=trial, metric="ndcg@10", seed=0))
        return trial

    def next_finished(self):
        trial = eventually(self.runner.next_finished)
        self.lease.record(trial)
        return trial.number, trial.error or trial.params["by"]


@pytest.fixture
def service(postgres, tmp_path):
    url = postgres and postgres.new_database()
    service = Service(Settings(data_dir=tmp_path, database_url=url, lease_seconds=1))
    migrate(service.database)
    datasets.register(service, "shop", DatasetSettings())
    with closing(service.database):
        yield service


@pytest.fixture
def gates(monkeypatch):
    gates = Gates()
    monkeypatch.setattr("recengine.search.runners.run_trial", gates)
    return gates


@pytest.fixture
def search(service, gates):
    search = Searching(service, submit(service))
    yield search
    gates.open()
    search.runner.close()


def submit(service):
    with service.open("shop") as session:
        return jobs.add(session, "tuning", {})


def ready_hand(service, machine="second"):
    hand = Hand.join(service, machine, [])
    hand.report(slots=1)
    return hand


def test_a_lost_hand_loses_only_its_trial_which_fails_if_that_happens_twice(service, search, gates):
    first, second = ready_hand(service), ready_hand(service, "third")
    trials = [search.start(number) for number in (1, 2, 3)]
    assert search.runner.room(0) == 0
    lost, other = (first, second) if first.orders()[1] == {2} else (second, first)
    assert jobs.find(service, search.job)["workers"] == 3

    lost.release(crashed=True)
    lost.report(1, ended(trials[1], "a hand that was given up on"))
    other.report(1, ended(trials[2], "hand"))
    assert search.next_finished() == (3, "hand")
    assert other.task(2).trial == trials[1]

    other.release(crashed=True)
    assert search.next_finished() == (2, PROCESS_DIED)
    gates.open(1)
    assert search.next_finished() == (1, "process")
    assert (gates.begun, search.runner.running) == ([1], 0)


def test_the_hands_trials_outlive_the_worker_that_gave_them(service, search, gates):
    hands = [ready_hand(service) for _ in range(2)]
    trials = {number: search.start(number) for number in (1, 2, 3)}
    holder = {number: hand for hand in hands for number in hand.orders()[1]}
    search.lease.release(crashed=True)

    heir = Searching(service, search.job)
    assert [trial.status for trial in heir.lease.earlier_trials()] == ["running"] * 3
    holder[2].report(1, ended(trials[2], "hand"))
    with closing(heir.runner):
        for number in trials:
            heir.start(number)
        assert heir.next_finished() == (2, "hand")
        holder[3].report(1, ended(trials[3], "hand"))
        assert heir.next_finished() == (3, "hand")
        gates.open(1)
        assert heir.next_finished() == (1, "process")
    assert gates.begun == [1, 1]


def test_a_hand_ends_its_trial_and_then_leaves_for_a_queued_job(service, search, gates):
    hand = Hand.join(service, "second", [])
    working = threading.Thread(target=work_as_hand, args=(hand, FOLD, one_core))
    working.start()
    search.start(1)
    eventually(lambda: search.runner.room(0) or search.runner.next_finished())
    search.start(2)
    eventually(lambda: 2 in gates.begun)

    submit(service)
    gates.open(2)
    working.join()
    assert search.next_finished() == (2, "process")
    assert search.runner.room(0) == 0
    assert Hand.join(service, "second", []) is None


def test_only_one_hand_gives_up_a_long_trial_for_a_queued_job(service, search):
    older = ready_hand(service)
    time.sleep(0.01)
    newer = ready_hand(service)
    assert not newer.must_stop()
    submit(service)
    eventually(newer.must_stop)
    assert not older.must_stop()


def test_hands_go_to_the_job_with_fewest_and_share_its_machine(service, search):
    other = Searching(service, submit(service))
    with closing(other.runner):
        hands = [ready_hand(service, "first") for _ in range(2)]
        assert [hand.job_id for hand in hands] == [search.job, other.job]
        assert Hand.join(service, "second", shunned=[search.job, other.job]) is None
        search.start(1), search.start(2)
        assert fair_share(service, "first")() == max(1, usable_cores() // 3)
    assert hands[1].orders() == (False, set())


def test_a_cancel_stops_the_hands(service, search):
    hand = ready_hand(service)
    search.start(1)
    trial = search.start(2)
    with service.open("shop") as session:
        jobs.cancel(session, search.job)
    assert hand.must_stop()
    with pytest.raises(LeaseLostError):
        hand.orders()
    hand.report(1, ended(trial, "hand"))
    assert {trial.status for trial in search.lease.earlier_trials()} == {"cancelled"}


def test_a_second_worker_joins_a_job_and_ends_it_when_the_first_is_killed(postgres, tmp_path):
    if postgres is None:
        pytest.skip("the embedded mode has one worker")
    with closing(Deployment(tmp_path, postgres, lease_seconds=3)) as deployment:
        shop = Shop(deployment.start().api)
        first = deployment.processes[0]
        shop.upload(two_tastes())
        plan = {"strategy": "random", "seed": 0, "space": {"factors": 8, "iterations": 200}}
        job = shop.submit("tuning", plan | {"budget": {"trials": 5000, "seconds": 600}})
        eventually(lambda: shop.trials(job))
        deployment.start_worker()
        service = Service(Settings(**deployment.settings))

        def trial_with_a_hand():
            with service.database.connect() as connection:
                held = "SELECT number FROM trials WHERE hand IS NOT NULL"
                return connection.exec_driver_sql(held).scalar()

        eventually(trial_with_a_hand)
        assert shop.job(job)["workers"] == 2
        first.kill()
        before = shop.trials(job)

        def has_gone_on():
            """The trials that the kill cut short have been run again, and new ones too."""
            statuses = [trial["status"] for trial in shop.trials(job)]
            return statuses[: len(before) + 5] == ["succeeded"] * (len(before) + 5)

        eventually(has_gone_on)
        shop.api.ok("POST", f"/v1/jobs/{job['id']}/cancel")
        after = shop.trials(job)
        assert all(trial in after for trial in before if trial["status"] == "succeeded")
        assert succeeded(shop.submit("training", {"algorithm": "popular"}, wait=100))
        service.database.close()
    assert "Traceback" not in deployment.log.read_text()
