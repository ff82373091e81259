"""What a process keeps of its datasets stays within its budget."""

from types import SimpleNamespace

import numpy as np
import pytest
from benches import open_service
from installations import Installed, stocked

from app.services import sweeps
from app.services.catalogue import Catalogue
from app.services.entities import ITEMS, USERS
from app.services.memory import Memory
from app.services.serving import audience, lineups
from app.services.serving.audience import AUDIENCE
from app.services.serving.content_fallback import content_lineup
from app.services.snapshots import read_dataset
from recengine.algorithms.popular import popularity


@pytest.fixture(scope="module")
def stock(postgres, tmp_path_factory):
    shop = stocked(open_service(tmp_path_factory.mktemp("memory"), postgres))
    yield shop
    shop.service.database.close()


@pytest.fixture
def shop(stock, monkeypatch):
    monkeypatch.setattr(stock.service, "memory", Memory())
    monkeypatch.setattr(sweeps, "_ROWS_A_CHUNK", 25)
    return stock


def part(nbytes):
    return SimpleNamespace(nbytes=nbytes)


def remember(memory, name, *parts):
    memory.get(name, lambda _: True, lambda _: parts, lambda value: value)


def test_a_part_that_values_share_counts_once_and_until_the_last_has_left():
    memory, catalogue = Memory(100), part(60)
    names = ("items", 1), ("model", 1, "a"), ("items", 2), ("items", 3)
    for name, parts in zip(names, ([catalogue], [catalogue, part(10)], [part(30)]), strict=False):
        remember(memory, name, *parts)
    assert all(map(memory.holds, names[:3]))
    remember(memory, names[3], part(5))
    assert list(map(memory.holds, names)) == [False, False, True, True]


def test_what_one_request_needs_stays_however_small_the_budget():
    memory, names = Memory(10), [("users", 1), ("model", 1, "a"), ("model", 1, "b"), ("items", 1)]
    for name, size in zip(names, (50, 4, 4, 50), strict=True):
        remember(memory, name, part(size))
    memory.tidy()
    assert all(map(memory.holds, names))


def test_a_cache_that_fills_later_makes_room_too():
    memory, growing = Memory(100), part(10)
    remember(memory, ("items", 1), part(50))
    remember(memory, ("items", 2), growing)
    growing.nbytes = 60
    memory.tidy()
    assert [memory.holds(("items", key)) for key in (1, 2)] == [False, True]


def test_likes_read_in_chunks_are_those_that_training_sees(shop):
    histories, found = shop.do(read_dataset, ())[0].histories, shop.do(AUDIENCE.current)
    assert len(histories.items) > 4 * sweeps._ROWS_A_CHUNK
    liked = histories.liked.to_matrix().toarray() > 0
    weights = liked / np.sqrt(np.outer(liked.sum(axis=1), liked.sum(axis=0)))
    np.testing.assert_allclose(found.scorer.by_user.toarray(), weights, rtol=1e-6)
    np.testing.assert_array_equal(found.popularity, popularity(histories))


def test_too_many_likes_are_cut_to_the_newest_users(shop, monkeypatch, caplog):
    monkeypatch.setattr(audience, "_FEW_LIKES", 10)
    shop.service.memory.budget = 60 * audience._BUDGET_BYTES_A_LIKE
    whole = shop.do(read_dataset, ())[0].histories.liked.lengths
    kept = np.diff(shop.do(AUDIENCE.current).scorer.by_user.indptr)
    first = np.flatnonzero(kept)[0]
    assert first > 0
    assert kept[first:].tolist() == whole[first:].tolist()
    assert 60 <= kept.sum() <= 60 + sweeps._ROWS_A_CHUNK + whole.max()
    assert "RECENGINE_MODEL_MEMORY_BYTES" in caplog.text
    oldest = shop.do(Catalogue.current, USERS).ids.at(np.array([0]))[0]
    assert len(shop.ask(oldest)[1]) == 5


@pytest.mark.parametrize(
    "load",
    [
        lambda session: Catalogue.current(session, ITEMS),
        lambda session: Catalogue.current(session, USERS),
        AUDIENCE.current,
        content_lineup,
        lineups.items_without_model,
        lineups.users_by_activity,
    ],
)
def test_whatever_is_made_of_a_dataset_leaves_for_another_dataset(shop, load):
    shop.upload("item_id,colour\nx,red\ny,red\nz,blue\n", kind="items")
    shop.service.memory.budget = 1
    before = shop.do(load)
    assert shop.do(load) is before
    other = Installed(shop.service)
    other.buy("ann", "tea")
    other.ask("ann")
    assert shop.do(load) is not before
