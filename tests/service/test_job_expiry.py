"""The records of old jobs go, but none that something still reads."""

import pytest
from benches import open_service, purchases
from installations import stocked
from shops import SMALL_ALS
from sqlalchemy import update

from app.infra import tables
from app.services import expiry, import_records, jobs, models

POPULAR = {"algorithm": "popular"}
SEARCH = {"algorithms": ["popular"], "strategy": "random", "budget": {"trials": 1}}


@pytest.fixture
def shop(tmp_path, postgres, monkeypatch):
    monkeypatch.setattr(expiry, "_KEPT_JOBS", 1)
    monkeypatch.setattr(expiry, "_JOB_DAYS", 0)
    yield stocked(service := open_service(tmp_path, postgres))
    service.database.close()


def left(shop, kind):
    """Oldest first."""
    expiry.expire_jobs(shop.service)
    return [job["id"] for job in shop.do(jobs.latest, 100, 0)[::-1] if job["kind"] == kind]


def run(shop, kind, request):
    """The job and its model."""
    job = shop.do(jobs.add, kind, request | {"promote": "never"})
    return job, shop.finish(job)["modelId"]


def test_a_job_stays_while_it_is_young_unfinished_the_newest_of_its_sort_or_a_models(
    shop, monkeypatch
):
    ended = [run(shop, "training", POPULAR) for _ in range(3)]
    (bare, model), (with_model, _), (newest, its_model) = ended
    for gone in (model, its_model):
        shop.do(models.remove, gone)
    cancelled = shop.do(jobs.add, "training", POPULAR)
    shop.do(jobs.cancel, cancelled)
    queued = [shop.do(jobs.add, "training", POPULAR) for _ in range(2)]
    with monkeypatch.context() as patient:
        patient.setattr(expiry, "_JOB_DAYS", 1)
        assert left(shop, "training") == [bare, with_model, newest, cancelled, *queued]
    assert left(shop, "training") == [with_model, newest, cancelled, *queued]


def test_a_search_stays_for_as_long_as_a_model_has_its_recipe(shop):
    search, found = run(shop, "tuning", SEARCH)
    record = shop.do(models.find, found)
    _, retrained = run(shop, "training", POPULAR | {"params": record.params})
    shop.do(models.remove, found)
    space = {name: [value] for name, value in SMALL_ALS["params"].items()}
    later, _ = run(shop, "tuning", SEARCH | {"algorithms": ["als"], "space": space})
    assert left(shop, "tuning") == [search, later]
    trials = shop.stored("trials")
    shop.do(models.remove, retrained)
    assert left(shop, "tuning") == [later]
    assert 0 < shop.stored("trials") < trials


def test_an_import_stays_while_it_can_be_undone_or_a_source_goes_on_from_it(shop, monkeypatch):
    imported = [shop.upload(purchases((f"u{n}", "tea", 1)))["id"] for n in range(3)]
    fed = update(tables.imports).where(tables.imports.c.job.in_(imported[:2]))
    shop.do(lambda session: session.execute(fed.values(feed="orders", bookmark={}, seen=b"")))
    assert len(left(shop, "import")) == 4
    monkeypatch.setattr(import_records, "UNDOABLE_DAYS", 0)
    import_records.settle_old_imports(shop.service)
    undoable, newest = (shop.upload(purchases((user, "jam", 1))) for user in ("ann", "bo"))
    events = shop.stored("events")
    assert left(shop, "import") == [imported[1], undoable["id"], newest["id"]]
    assert (shop.stored("imports"), shop.stored("events")) == (3, events)
    shop.undo(undoable)
    assert shop.stored("events") == events - 1
