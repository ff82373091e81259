"""How models come into a process, leave it, and expire."""

import os
import threading

import pytest
from benches import open_service
from deployments import eventually
from installations import Installed, stocked

from app.errors import NotFoundError, UnavailableError
from app.infra.artifacts import Folder
from app.services import expiry, held_uploads, jobs, models, scenarios
from app.services.experiments import records
from app.services.service import Service
from app.services.serving import handover, lineups

POPULAR = {"algorithm": "popular"}


@pytest.fixture
def shop(tmp_path):
    yield stocked(service := open_service(tmp_path, None))
    service.memory.forget_idle(0)


def elsewhere(shop, **settings):
    """The same dataset, as another process has it."""
    return Installed(Service(shop.service.settings.model_copy(update=settings)), shop.id)


def in_memory(shop, *model_ids):
    key = shop.do(lambda session: session.key)
    return [lineups.loaded(shop.service, key, model_id) is not None for model_id in model_ids]


def test_a_first_or_small_model_answers_the_very_next_request(shop):
    assert shop.ask()[0] is None
    for _ in range(2):
        model = shop.train()
        assert shop.ask()[0] == model


def test_the_model_before_answers_until_the_promoted_one_has_loaded(shop, monkeypatch):
    monkeypatch.setattr(handover, "_INSTANT_BYTES", 0)
    shop.train()
    before, store, arrived = shop.ask(), shop.service.artifacts, threading.Event()
    fetch = store.fetch
    monkeypatch.setattr(store, "fetch", lambda name: arrived.wait() and fetch(name))
    new = elsewhere(shop).train(POPULAR)
    assert [shop.ask() for _ in range(3)] == [before] * 3
    arrived.set()
    assert shop.ask(model=new)[0] == new
    handover.catch_up(shop.service, shop.id)
    assert shop.ask()[0] == new
    shop.do(models.roll_back)
    assert shop.ask() == before


def test_a_process_without_requests_still_follows_a_promotion(shop):
    shop.train()
    shop.ask()
    new = elsewhere(shop).train(POPULAR)
    eventually(lambda: in_memory(shop, new) == [True])


def test_a_replaced_model_leaves_memory_unless_a_scenario_uses_it(shop, monkeypatch):
    monkeypatch.setattr(handover, "_LINGERING_SECONDS", 0)
    stored = []
    for _ in range(3):
        stored.append(shop.train(POPULAR))
        shop.do(scenarios.store, "home", scenarios.Scenario(model=stored[0]))
        shop.ask()
    eventually(lambda: in_memory(shop, *stored) == [True, False, True])


def test_a_model_that_cannot_be_loaded_is_not_served_until_it_can(shop, monkeypatch, caplog):
    def refuse(_):
        raise UnavailableError("The store is away.")

    shop.train()
    before = shop.ask()
    with monkeypatch.context() as outage:
        outage.setattr(shop.service.artifacts, "fetch", refuse)
        new = elsewhere(shop).train()
        eventually(lambda: "goes on answering" in caplog.text)
        assert shop.ask() == before
        with pytest.raises(UnavailableError):
            shop.ask(model=new)
    eventually(lambda: shop.ask()[0] == new)


def test_models_load_when_asked_for_and_the_least_used_leave_a_full_memory(shop):
    stored = [shop.train() for _ in range(3)]
    items = shop.do(lineups.items_by_model, stored[0])
    room = int(2.5 * (items.nbytes + items.lineup.nbytes) + items.lineup.catalogue.nbytes)
    tight, tiny = (elsewhere(shop, model_memory_bytes=n) for n in (room, 1))
    assert in_memory(tight, *stored) == [False] * 3
    for number in (0, 1, 0, 2):
        for process in (tight, tiny):
            assert process.ask(model=stored[number])[0] == stored[number]
    assert in_memory(tight, *stored) == [True, False, True]
    assert in_memory(tiny, *stored) == [False, False, True]


def test_old_models_expire_but_none_that_is_needed(shop, monkeypatch):
    shop = elsewhere(shop, kept_models=1)
    stored = _, previous, active, pinned, tested, _, newest = [
        shop.train(POPULAR, promote) for promote in ["always"] * 3 + ["never"] * 4
    ]
    shop.do(scenarios.store, "home", scenarios.Scenario(model=pinned))
    groups = [{"name": "a"}, {"name": "b", "model": tested}]
    shop.do(records.start, records.NewExperiment.parse({"id": "test", "groups": groups}))

    def left():
        expiry.expire_models(shop.service)
        listed = [model["id"] for model in shop.do(models.list_all)]
        files = shop.service.artifacts.folders()
        assert {folder.id for folder in files if folder.kind == "models"} == set(listed)
        return listed

    assert left() == stored
    monkeypatch.setattr(expiry, "_MODEL_SECONDS", 0)
    export = shop.do(jobs.add, "export", {"model": stored[0]})
    assert left() == stored
    shop.finish(export)
    assert left() == [previous, active, pinned, tested, newest]
    assert shop.do(models.roll_back) == shop.ask(model=previous)[0] == previous


def test_only_files_that_nothing_needs_are_deleted(shop, monkeypatch):
    store, key = shop.service.artifacts, shop.do(lambda session: session.key)
    model, waiting = shop.train(), shop.submit("user,item\nann,tea\n")
    needed = {Folder(key, "models", model), Folder(key, "jobs", waiting)}
    orphans = {Folder(key, kind, "orphan") for kind in ("models", "jobs", "exports", "held")}
    foreign = {older := Folder(key, "models", "older"), Folder(key + 1, "models", "unknown")}
    for folder in orphans | foreign:
        with store.draft() as draft:
            draft.touch()
            store.publish(draft, f"{folder}/file")
    os.utime(store.fetch(f"{older}/file"), (1, 1))

    expiry.delete_unneeded_files(shop.service)
    assert set(store.folders()) == needed | orphans | foreign
    monkeypatch.setattr(expiry, "ABANDONED_SECONDS", -1)
    expiry.delete_unneeded_files(shop.service)
    assert set(store.folders()) == needed | foreign


def test_a_held_upload_is_found_by_another_process_until_it_is_discarded(shop):
    with shop.service.artifacts.draft() as draft:
        draft.write_text("user,item\n")
        held = shop.do(held_uploads.keep, draft)
    assert elsewhere(shop).do(held_uploads.find, held).read_text() == "user,item\n"
    shop.do(held_uploads.discard, held)
    with pytest.raises(NotFoundError):
        shop.do(held_uploads.find, held)
