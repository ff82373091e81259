import itertools
import random
from contextlib import suppress
from functools import partial

import pytest
from alembic import command
from alembic.config import Config
from benches import Bench, KilledError, at_step, kill, open_service, purchases
from sqlalchemy import MetaData, insert

from app.errors import ConflictError, NotFoundError
from app.infra.schema import MIGRATIONS, migrate
from app.services import (
    cleanup,
    datasets,
    entities,
    import_records,
    import_staging,
    interactions,
    jobs,
    pending,
    properties,
    sweeps,
    undoing,
)
from app.services.entities import ITEMS
from app.services.interactions import Event
from app.services.leases import Lease, LeaseLostError
from recengine.data.feedback import Kind

USERS_IDS, ITEM_IDS = ["ann", "bo", "cy", "di"], ["tea", "jam", "rye"]
EVERYONE = purchases(*((user, item, 2) for user in USERS_IDS for item in ITEM_IDS[:2]))


@pytest.fixture(scope="module")
def service(postgres, tmp_path_factory):
    service = open_service(tmp_path_factory.mktemp("undoing"), postgres)
    yield service
    service.database.close()


@pytest.fixture
def bench(service, monkeypatch):
    monkeypatch.setattr(sweeps, "_PAUSE_SECONDS", 0)
    return Bench(service)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(sweeps, "_ROWS_A_CHUNK", 3)
    monkeypatch.setattr(import_staging, "_EVENTS_A_CHUNK", 3)
    monkeypatch.setattr(import_staging, "_IDS_A_CHUNK", 2)


def counts(report, *names):
    return tuple(report[name] for name in names)


def test_the_report_tells_new_events_from_repeated_ones(bench):
    first = purchases(("ann", "tea", 1), ("ann", "jam", 1), ("ann", "jam", 2), ("", "tea", 1))
    names = "rows", "merged", "stored", "repeated", "changed"
    assert counts(bench.upload(first), *names) == (4, 1, 2, 0, 0)
    assert counts(bench.upload(first), *names) == (4, 1, 0, 2, 0)
    report = bench.upload(purchases(("ann", "tea", 5), ("ann", "jam", 3), ("bo", "tea", 1)))
    assert counts(report, *names) == (3, 0, 1, 2, 1)
    assert [report["overlap"][side]["shared"] for side in ("users", "items")] == [1, 2]
    assert bench.amounts() == {("ann", "tea"): 5, ("ann", "jam"): 3, ("bo", "tea"): 1}


@pytest.mark.parametrize("seed", range(3))
def test_undoing_in_any_order_leaves_what_the_others_hold(bench, small_chunks, seed):
    rng, pairs = random.Random(seed), list(itertools.product(USERS_IDS, ITEM_IDS))
    live = dict.fromkeys(rng.sample(pairs, 2), 9)
    for pair in live:
        bench.buy(*pair, 9)
    files = {}
    for action in rng.sample(["import"] * 4 + ["undo"] * 2, 6) + ["undo"] * 4:
        if action == "import":
            rows = {pair: rng.choice([1, 2, 9]) for pair in rng.sample(pairs, 5)}
            files[bench.upload(purchases(*((*pair, n) for pair, n in rows.items())))["id"]] = rows
        elif files:
            del files[undone := rng.choice(list(files))]
            bench.undo({"id": undone})
        expected = {pair: n for rows in (live, *files.values()) for pair, n in rows.items()}
        assert bench.amounts() == expected
        assert set(bench.catalogue("users")) == {user for user, _ in expected}
        assert set(bench.catalogue()) == {item for _, item in expected}


@pytest.mark.parametrize("seed", range(3))
def test_undoing_leaves_the_properties_that_the_other_files_give(bench, seed):
    rng, files = random.Random(seed), {}
    for action in rng.sample(["catalogue"] * 3 + ["events"] * 2 + ["undo"] * 2, 7) + ["undo"] * 5:
        fills = action == "events"
        name = "description" if fills else rng.choice(["description", "colour"])
        rows = dict(
            zip(rng.sample(ITEM_IDS, 2), ["red", rng.choice(["red", "blue", ""])], strict=True)
        )
        lines = "".join(f"{item},{text}{',ann' * fills}\n" for item, text in rows.items())
        if action != "undo":
            kind = "interactions" if fills else "items"
            report = bench.upload(f"item_id,{name}{',user' * fills}\n{lines}", kind)
            files[report["id"]] = fills, name, rows
        elif files:
            del files[undone := rng.choice(list(files))]
            bench.undo({"id": undone})
        expected = {}
        for fills, name, rows in files.values():
            for item, text in rows.items():
                values = expected.setdefault(item, {})
                values[name] = (fills and values.get(name)) or text
        assert bench.catalogue() == {
            item: {name: text for name, text in values.items() if text}
            for item, values in expected.items()
        }
        declared = bench.do(datasets.describe)["itemProperties"]
        assert set(declared) == {name for _, name, _ in files.values()}
    assert bench.stored("property_changes") == 0


def test_live_writes_outlast_an_undo(bench):
    catalogue = bench.upload("sku,price,size\ntea,1,S\njam,2,M\nrye,3,L\noat,4,L\n", "items")
    events = bench.upload(purchases(("ann", "tea", 1), ("bo", "tea", 1)))
    with pytest.raises(ConflictError):
        bench.buy("ann", "tea", 7)
    bench.do(entities.set_values, ITEMS, "jam", {"price": 2}, cascade=False)
    bench.buy("cy", "rye")
    result = bench.undo(events)
    assert (result["removed"], result["keptInteractions"]) == (
        {"interactions": 1, "users": 1, "items": 0},
        1,
    )
    bench.undo(catalogue)
    assert bench.amounts() == {("ann", "tea"): 7, ("cy", "rye"): 1}
    assert bench.catalogue() == {"tea": {}, "jam": {"price": 2}, "rye": {}}
    assert bench.do(datasets.describe)["itemProperties"] == {"price": "int"}


def test_a_property_that_changed_its_type_gets_no_old_values_back(bench):
    bench.upload("sku,size\ntea,S\n", "items")
    emptying = bench.upload("sku,size\ntea,\njam,M\n", "items")
    bench.do(properties.remove, ITEMS, "size")
    bench.do(properties.add, ITEMS, "size", "int", {})
    bench.undo(emptying)
    assert bench.catalogue() == {"tea": {}}


def test_a_wrongly_inferred_rating_scale_goes_with_its_import(bench):
    bench.undo(bench.upload("user,item,rating\nann,tea,90\n"))
    assert bench.upload("user,item,rating\nann,tea,4\n")["ratingScale"] == [1, 5]


def test_what_was_deleted_neither_lingers_nor_comes_back(bench):
    first = bench.upload(EVERYONE)
    second = bench.upload(EVERYONE.replace(",2,", ",3,"))
    people = [bench.upload(f"user_id,age\nann,{age}\n", "users") for age in (30, 31)]
    for user in ("ann", "bo", "cy"):
        bench.delete("users", user)
    bench.delete("items", "tea")
    assert bench.stored("property_changes") == 0
    bench.undo(second)
    bench.undo(people[1])
    assert (bench.amounts(), bench.catalogue("users")) == ({("di", "jam"): 2}, {"di": {}})
    bench.do(interactions.remove, Event(Kind.PURCHASE, "di", "jam"))
    assert (bench.stored("events"), bench.stored("repeats")) == (0, 0)
    assert bench.undo(first)["removed"] == {"interactions": 0, "users": 1, "items": 1}


@pytest.mark.parametrize("undone", [0, 1])
def test_an_undo_follows_events_to_the_user_they_were_merged_into(bench, undone):
    files = [[("ann", "tea", 1), ("ann", "jam", 1)], [("bo", "tea", 2), ("bo", "rye", 2)]]
    reports = [bench.upload(purchases(*rows)) for rows in files]
    bench.merge("ann", "bo")
    bench.undo(reports[undone])
    assert bench.amounts() == {("ann", item): n for _, item, n in files[1 - undone]}
    bench.undo(reports[1 - undone])
    assert (bench.catalogue("users"), bench.stored("events"), bench.stored("repeats")) == ({}, 0, 0)


def each_step(service, scenario):
    """Runs the scenario with an action at each step in turn, until a job is too short for it."""
    for step in itertools.count():
        acted = []

        def at(action, step=step, acted=acted):
            return at_step(step, lambda: (acted.append(True), action()))

        scenario(Bench(service), at, acted)
        if not acted:
            assert step > 4
            return


def test_an_import_killed_at_any_step_stores_nothing(service, bench, small_chunks):
    def scenario(bench, at, acted):
        bench.upload(purchases(("bo", "tea", 1)))
        job = bench.submit(EVERYONE.replace("\n", ",red\n").replace("red", "description", 1))
        with suppress(KilledError):
            bench.run(job, at(kill))
            return
        bench.do(jobs.cancel, job)
        assert (bench.amounts(), bench.catalogue()) == ({("bo", "tea"): 1}, {"tea": {}})
        cleanup.discard_abandoned_imports(service)
        left = [bench.stored(name) for name in ("events", "users", "repeats", "property_changes")]
        assert left == [1, 1, 0, 0]
        bench.upload(purchases(("cy", "tea", 1)))
        assert bench.amounts() == {("bo", "tea"): 1, ("cy", "tea"): 1}
        assert bench.catalogue() == {"tea": {}}

    each_step(service, scenario)


def test_a_cancelled_import_leaves_nothing_behind_and_fails_the_jobs_that_wait(
    service, bench, small_chunks
):
    bench.upload(purchases(("bo", "tea", 1)))
    job, waiting = bench.submit(EVERYONE), bench.do(jobs.add, "training", {})
    assert Lease.claim(service, waiting, "test") is None

    def cancel_once_events_are_written():
        if bench.stored("events") > 1:
            bench.do(jobs.cancel, job)

    with pytest.raises(LeaseLostError):
        bench.run(job, cancel_once_events_are_written)
    assert job in jobs.find(service, waiting)["error"]
    assert bench.upload(purchases(("cy", "tea", 1)))["newUsers"] == 1
    assert (bench.amounts(), bench.stored("events")) == ({("bo", "tea"): 1, ("cy", "tea"): 1}, 2)


def test_a_user_deleted_during_an_import_stays_deleted(bench, small_chunks):
    bench.buy("di", "rye")
    deletions = [partial(bench.delete, "users", "di")]
    bench.run(
        bench.submit(EVERYONE),
        lambda: deletions and bench.stored("users") > 1 and deletions.pop()(),
    )
    assert {user for user, _ in bench.amounts()} == {"ann", "bo", "cy"}
    assert bench.stored("events") == 6


def test_many_changes_arrive_whole_or_not_at_all_wherever_the_job_is_killed(
    service, bench, small_chunks, monkeypatch
):
    monkeypatch.setattr(pending, "ROWS_AT_ONCE", 3)
    published = []

    def scenario(bench, at, acted):
        bench.upload(EVERYONE)
        job = bench.submit(EVERYONE.replace(",2,", ",3,"))
        with suppress(KilledError):
            assert bench.run(job, at(kill))["changed"] == 8
            return
        if jobs.find(service, job)["result"] is None:
            assert set(bench.amounts().values()) == {2}
            return
        then = ["resumed", "left to the janitor", "undone"][len(published) % 3]
        published.append(job)
        with pytest.raises(ConflictError, match="undo"):
            bench.do(jobs.cancel, job)
        if then == "resumed":
            assert bench.run(job)["changed"] == 8
        else:
            Lease.claim(service, job, "test").fail("given up")
        if then == "left to the janitor":
            pending.apply_abandoned(service)
        if then != "undone":
            assert list(bench.amounts().values()) == [3] * 8
        bench.undo(bench.do(import_records.latest, 1, 0)[0])
        assert list(bench.amounts().values()) == [2] * 8

    each_step(service, scenario)
    assert len(published) > 2


def test_live_writes_between_an_imports_many_changes_are_kept(service, bench, monkeypatch):
    monkeypatch.setattr(pending, "ROWS_AT_ONCE", 1)

    def scenario(bench, at, acted):
        bench.upload("sku,price,size\ntea,1,S\njam,1,S\nrye,1,S\n", "items")
        write = partial(bench.do, entities.set_values, ITEMS, "rye", {"size": "L"}, cascade=False)
        bench.run(bench.submit("sku,price\ntea,2\njam,2\nrye,2\n", "items"), at(write))
        changed = {item: {"price": 2, "size": "S"} for item in ITEM_IDS}
        assert bench.catalogue() == changed | {"rye": {"price": 2, "size": "L" if acted else "S"}}

    each_step(service, scenario)


def test_an_undo_killed_at_any_step_ends_the_same(service, bench, small_chunks):
    def scenario(bench, at, acted):
        bench.buy("bo", "tea")
        job = bench.do(undoing.submit_undo, bench.upload(EVERYONE)["id"])
        try:
            result = bench.run(job, at(kill))
        except KilledError:
            result = bench.run(job)
        assert result["removed"] == {"interactions": 7, "users": 3, "items": 1}
        assert bench.amounts() == {("bo", "tea"): 1}

    each_step(service, scenario)


def test_a_merge_at_any_step_of_an_undo_hides_nothing_from_it(service, bench, small_chunks):
    def scenario(bench, at, acted):
        bench.buy("ann", "rye")
        bench.buy("di", "rye")
        bench.upload("user_id\nbo\ncy\nzed\n", "users")
        imported = bench.upload(EVERYONE + "zed,oat,1,100\n")
        bench.run(
            bench.do(undoing.submit_undo, imported["id"]), at(partial(bench.merge, "ann", "zed"))
        )
        assert bench.amounts() == {("ann", "rye"): 1, ("di", "rye"): 1}

    each_step(service, scenario)


def test_live_writes_at_any_step_of_an_import_lose_nothing(service, bench, small_chunks):
    def scenario(bench, at, acted):
        bench.buy("di", "rye")

        def write():
            bench.buy("cy", "oat")
            bench.merge("zed", "di")

        bench.run(bench.submit(EVERYONE), at(write))
        amounts = bench.amounts()
        assert len(amounts) == bench.stored("events") == 9 + len(acted)
        assert ({("zed", "tea"), ("di", "tea")} & set(amounts)) != set()

    each_step(service, scenario)


def test_old_imports_become_permanent_and_stop_taking_room(bench, service):
    old = [bench.upload(purchases(("ann", "tea", n), ("bo", "tea", 1))) for n in (1, 2, 3)]
    recent = bench.upload(purchases(("ann", "tea", 4), ("cy", "tea", 1)))
    for source in (1, 2, 3):
        bench.do(import_records.change, source, created_at=0)
    import_records.settle_old_imports(service)
    assert bench.stored("repeats") == 2
    with pytest.raises(ConflictError, match="30 days"):
        bench.undo(old[2])
    bench.undo(recent)
    assert bench.amounts() == {("ann", "tea"): 3, ("bo", "tea"): 1}
    with pytest.raises(ConflictError, match="already"):
        bench.undo(recent)
    with pytest.raises(NotFoundError):
        Bench(service).undo(recent)


def test_data_from_before_the_migration_opens_whole(postgres, tmp_path):
    service, config, old = open_service(tmp_path, postgres, migrated=False), Config(), MetaData()
    config.set_main_option("script_location", str(MIGRATIONS))
    with service.database.writing() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0001")
        old.reflect(connection)
        counters = [name for name in old.tables["datasets"].c.keys() if "revision" in name]  # noqa: SIM118
        own = {"dataset": 1, "source": 1}
        rows = {
            "datasets": dict.fromkeys(counters, 1)
            | {"id": "old", "private_token": "a", "public_token": "b", "settings": {}}
            | {"promotions": [], "created_at": 0, "published_import": 1, "staging": False},
            "properties": {
                "dataset": 1,
                "entity": "item",
                "name": "n",
                "type": "int",
                "details": {},
            },
            "users": own | {"key": 0, "id": "ann", "properties": "{}", "revision": 1},
            "items": own | {"key": 0, "id": "tea", "properties": '{"n":5}', "revision": 1},
            "events": own | {"user_key": 0, "item_key": 0, "time": 10**8, "kind": 1, "value": 2},
        }
        for name, row in rows.items():
            connection.execute(insert(old.tables[name]).values(row))
    migrate(service.database)
    bench = Bench(service, "old")
    later = bench.upload(purchases(("ann", "tea", 3))), bench.upload("sku,n\ntea,6\n", "items")
    assert (bench.amounts(), bench.catalogue()) == ({("ann", "tea"): 3}, {"tea": {"n": 6}})
    for imported in later:
        bench.undo(imported)
    assert (bench.amounts(), bench.catalogue()) == ({("ann", "tea"): 2}, {"tea": {"n": 5}})
    service.database.close()
