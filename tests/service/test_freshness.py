"""What the service trains by itself. The tests run its jobs, and make time pass by ageing rows."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import pytest
from alembic import command
from alembic.config import Config
from benches import Bench, open_service, purchases
from deployments import eventually
from receivers import Receiver
from shops import Shop, succeeded, two_tastes
from sqlalchemy import MetaData, insert, update

from app.infra import tables
from app.infra.schema import MIGRATIONS, migrate
from app.infra.settings import Settings
from app.services import datasets, freshness, interactions, jobs, models, policies, submissions
from app.services.interactions import Event
from app.services.leases import Lease
from app.services.service import Service
from app.services.submissions import TrainingRequest, TuningRequest
from recengine.data.feedback import Kind
from workers.tasks.__main__ import perform

HOUR, DAY = 3600, 86_400
SEARCH = {"algorithms": ["item-knn"], "strategy": "random", "budget": {"trials": 1}}
IN_ONE_MODE = pytest.mark.parametrize("postgres", ["embedded"], indirect=True)

_TIMES = (
    tables.datasets.c.created_at,
    tables.imports.c.created_at,
    tables.jobs.c.ended_at,
    tables.freshness.c.chosen_at,
)


def age(service, seconds):
    with service.database.writing() as connection:
        for column in _TIMES:
            connection.execute(update(column.table).values({column: column - seconds}))


class Unattended(Bench):
    numbers = count()

    def add_events(self, how_many):
        with self.service.open(self.id) as session, session.writing():
            for n in (next(self.numbers) for _ in range(how_many)):
                event = Event(Kind.PURCHASE, f"u{n // 5}", f"A{n * 7 % 20}", n)
                interactions.add(session, event, cascade=True)

    def due(self, after=0):
        """The job that the service submits once that many seconds have passed, if any."""
        age(self.service, after)
        job_id = self.do(freshness.submit_if_due)
        return job_id and jobs.find(self.service, job_id)

    def finish(self, job_id, seconds=0):
        """As if it had taken that long."""
        perform(Lease.claim(self.service, job_id, "test"))
        took = update(tables.jobs).filter_by(id=job_id).values(seconds_spent=seconds)
        self.do(lambda session: session.execute(took))
        return succeeded(jobs.find(self.service, job_id))

    def train(self, algorithm, **options):
        request = TrainingRequest.parse({"algorithm": algorithm} | options)
        return self.finish(self.do(submissions.submit_training, request))["modelId"]

    def tune(self, **options):
        request = TuningRequest.parse(SEARCH | options)
        return self.finish(self.do(submissions.submit_tuning, request))

    def status(self, job):
        return jobs.find(self.service, job["id"])["status"]

    def set(self, **changes):
        self.do(policies.change, changes)


@pytest.fixture(scope="module")
def service(postgres, tmp_path_factory):
    opened = open_service(tmp_path_factory.mktemp("freshness"), postgres)
    with closing(opened.database):
        yield opened


@pytest.fixture
def empty(service):
    return Unattended(service)


@pytest.fixture
def shop(empty):
    empty.upload(two_tastes())
    return empty


def test_live_events_bring_a_first_model_once_however_many_workers_look(empty):
    empty.add_events(99)
    assert not empty.due(after=HOUR)
    empty.add_events(1)
    with ThreadPoolExecutor(4) as workers:
        [job] = filter(None, workers.map(lambda _: empty.due(), range(4)))
    assert (job["trigger"], empty.finish(job["id"])["active"]) == ("first", True)
    empty.add_events(1000)
    retrained = empty.finish(empty.due(after=600)["id"])
    assert retrained["promotion"]["code"] == "same-recipe"
    assert empty.due()["kind"] == "tuning"


def test_whoever_imports_has_an_hour_to_make_the_first_model(shop):
    assert not shop.due(after=HOUR - 200)
    assert shop.due(after=200)["trigger"] == "first"


@IN_ONE_MODE
def test_a_model_that_was_kept_from_going_live_is_not_overruled(shop):
    shop.train("popular", promote="never")
    assert not shop.due(after=100 * DAY)


def test_the_schedule_retrains_the_active_recipe_only_if_the_data_changed(shop):
    shop.train("popular", filters={"minUserEvents": 2}, floor=0)
    shop.upload(two_tastes())
    assert not shop.due(after=100 * DAY)
    shop.add_events(1)
    job = shop.due()
    assert (job["trigger"], job["request"]["floor"]) == ("schedule", 0)
    assert shop.finish(job["id"])["promotion"]["code"] == "same-recipe"
    shop.delete("users", "a0")
    assert not shop.due(after=DAY - 200)
    assert shop.due(after=200)["kind"] == "training"


def test_every_change_of_an_event_counts_once(empty):
    def counted(action, *arguments):
        before = empty.do(policies.event_changes)
        action(*arguments)
        return empty.do(policies.event_changes) - before

    first = empty.upload(purchases(("ann", "tea", 1), ("bo", "tea", 1)))
    assert empty.do(policies.event_changes) == 2
    assert counted(empty.undo, first) == 2
    empty.upload(purchases(("ann", "tea", 1), ("bo", "tea", 1)))
    assert counted(empty.upload, purchases(("ann", "tea", 1), ("bo", "tea", 2))) == 1
    assert counted(empty.buy, "cy", "jam") == 1
    assert counted(empty.do, interactions.remove, Event(Kind.PURCHASE, "cy", "jam")) == 1
    assert counted(empty.delete, "items", "tea") == 2


@IN_ONE_MODE
def test_new_items_matter_only_to_a_model_that_reads_them(shop):
    shop.upload("item,brand\nA0,x\nA1,x\n", "items")
    shop.train("popular")
    shop.upload("item,brand\nA2,x\n", "items")
    assert not shop.due(after=2 * DAY)
    shop.train("content-knn", promote="always")
    shop.upload("item,brand\nA2,x\n", "items")
    assert not shop.due(after=2 * DAY)
    shop.upload("item,brand\nnew,x\n", "items")
    assert shop.finish(shop.due()["id"])["promotion"]["code"] == "same-recipe"


@IN_ONE_MODE
def test_events_wait_for_a_person_to_finish_unless_a_threshold_is_set(shop):
    shop.train("popular")
    shop.add_events(100)
    assert not shop.due(after=600)
    shop.finish(shop.due(after=300)["id"])
    shop.set(retrainAfterEvents=5, retrainEveryHours=0)
    shop.add_events(4)
    assert not shop.due(after=100 * DAY)
    shop.add_events(1)
    assert shop.due()["trigger"] == "events"


def test_a_retune_repeats_the_search_and_never_replaces_a_persons_choice(shop):
    tuned = shop.tune(metric="recall@5", constraints={"coverage@10": {"min": 0}})
    shop.add_events(1)
    shop.finish(shop.due(after=31 * DAY)["id"])
    retune = shop.due()
    assert retune["request"] == SEARCH | {
        "metric": "recall@5",
        "constraints": {"coverage@10": {"min": 0}},
        "budget": {"trials": 1, "seconds": 600},
        "promote": "if-not-worse",
    }
    assert shop.do(models.roll_back) == tuned["modelId"]
    assert shop.status(retune) == "cancelled"

    shop.add_events(1)
    assert not shop.due(after=DAY - 200)
    assert shop.finish(shop.due(after=100 * DAY)["id"])["params"] == tuned["params"]
    assert not shop.due(after=100 * DAY)
    shop.set(keepRecipe=False)
    assert shop.finish(shop.due()["id"])["promotion"]["policy"] == "if-not-worse"


@IN_ONE_MODE
def test_a_rollback_is_not_undone_by_the_events_that_led_to_it(shop):
    shop.train("popular")
    shop.add_events(100)
    shop.finish(shop.due(after=HOUR)["id"])
    shop.add_events(100)
    shop.do(models.roll_back)
    assert not shop.due(after=HOUR)


@IN_ONE_MODE
def test_a_retrained_model_that_misses_the_floor_neither_goes_live_nor_repeats(shop):
    shop.train("item-knn", floor=0.2)
    shop.upload("user,item\n" + "".join(f"x{n // 4},X{n}\n" for n in range(4000)))
    assert shop.finish(shop.due(after=HOUR)["id"])["promotion"]["code"] == "below-floor"
    assert not shop.due(after=100 * DAY)


@IN_ONE_MODE
def test_a_recipe_is_retrained_though_a_search_left_an_idle_value_in_it(empty):
    empty.upload("user,item,rating\nann,tea,5\nann,jam,1\nbo,tea,4\n")
    empty.train("biased-mf", params={"solver": "als"})
    model = empty.do(models.active)
    idle = update(tables.models).values(params=model.params | {"learning_rate": 0.0123})
    empty.do(lambda session: session.execute(idle.filter_by(id=model.id)))
    empty.add_events(1)
    assert empty.finish(empty.due(after=DAY)["id"])["promotion"]["code"] == "same-recipe"


@IN_ONE_MODE
def test_new_events_let_the_workers_rest_ten_times_as_long_as_they_worked(shop):
    shop.train("popular")
    shop.set(retrainAfterEvents=1)
    shop.add_events(1)
    shop.finish(shop.due()["id"], seconds=100)
    shop.add_events(1)
    assert not shop.due(after=800)
    assert shop.due(after=200)["trigger"] == "events"


def test_failures_back_off(shop):
    job = shop.due(after=HOUR)
    for pause in (300, 600, 1200):
        Lease.claim(shop.service, job["id"], "test").fail("No.")
        assert not shop.due(after=pause - 100)
        job = shop.due(after=100)
    assert shop.do(freshness.describe)["retrain"]["failures"] == 3


@IN_ONE_MODE
def test_an_automatic_job_gives_way_to_a_persons_and_to_the_switch(shop):
    first = shop.due(after=HOUR)
    own = shop.train("popular")
    assert (shop.status(first), shop.do(models.active).id) == ("cancelled", own)
    shop.add_events(1)
    job = shop.due(after=DAY)
    shop.set(enabled=False)
    assert (shop.status(job), shop.due(after=DAY)) == ("cancelled", None)
    shop.do(datasets.reset)
    policy = shop.do(policies.read).policy
    assert (policy.enabled, policy.keep_recipe) == (False, False)


def test_an_upgrade_keeps_the_recipe_and_waits_for_a_change(postgres, tmp_path):
    service, config, old = open_service(tmp_path, postgres, migrated=False), Config(), MetaData()
    config.set_main_option("script_location", str(MIGRATIONS))
    blanks = {int: 0, float: 0, bool: False, str: "x"}
    rows = {
        "datasets": {"id": "old", "promotions": ["x"]},
        "events": {},
        "jobs": {"kind": "tuning", "status": "succeeded", "ended_at": 0},
        "models": {"algorithm": "popular"},
    }
    with closing(service.database):
        with service.database.writing() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "0004")
            old.reflect(connection)
            for name, row in rows.items():
                table = old.tables[name]
                needed = (c for c in table.c if not c.nullable and c.computed is None)
                filler = {c.name: blanks.get(c.type.python_type, {}) for c in needed}
                connection.execute(insert(table).values(filler | row))
        migrate(service.database)
        shop = Unattended(service, "old")
        assert not shop.due()
        shop.add_events(1)
        assert shop.due()["kind"] == "training"
        assert shop.do(policies.read).policy.keep_recipe


@IN_ONE_MODE
def test_a_running_service_trains_the_first_model_and_says_so(own_deployment):
    deployment = own_deployment(automatic_jobs=True, webhook_hosts="127.0.0.1").start()
    shop, rows = Shop(deployment.api), (line.split(",") for line in two_tastes().split()[1:])
    with closing(Receiver()) as receiver:
        secret = shop.api.ok("PUT", f"{shop.path}/webhook", json={"url": receiver.url})["secret"]
        views = [{"userId": user, "itemId": item, "cascadeCreate": True} for user, item in rows]
        requests = [{"method": "POST", "path": "/detailviews/", "params": view} for view in views]
        shop.call("POST", "/batch/", {"requests": requests})
        assert shop.api.ok("GET", f"{shop.path}/freshness")["retrain"]["newEvents"] == len(views)
        service = Service(Settings(**deployment.settings))
        with closing(service.database):
            age(service, 30)
        [job] = eventually(lambda: receiver.jobs(secret))
    assert (job["trigger"], job["modelId"]) == ("first", shop.for_user("a0")["modelId"])
    assert shop.job(job)["trigger"] == "first"
    assert "Traceback" not in deployment.log.read_text()
