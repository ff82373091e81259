"""Entries that run together: what they share, and what one's failure does to the others."""

from contextlib import closing

import pytest
from benches import open_service
from installations import stocked
from sqlalchemy import text

from app.api.recombee.execution import read_ahead, run_all
from app.api.recombee.routing import Entry, match
from app.services import entities
from app.services.serving.impressions import ImpressionLog
from app.services.serving.selection import Caller


@pytest.fixture(scope="module")
def shop(postgres, tmp_path_factory):
    service = open_service(tmp_path_factory.mktemp("execution"), postgres)
    with closing(service.database):
        shop = stocked(service)
        shop.train()
        yield shop


def entry(method, path, **params):
    return Entry(*match(method, path), params)


def run(shop, *entries):
    caller = Caller(ImpressionLog(shop.service))
    return run_all(shop.service, shop.do(lambda s: s.key), [(caller, each) for each in entries])


def codes(answers):
    return [status for status, _ in answers]


def lists(answers):
    return [answer.get("recomms", answer) for _, answer in answers]


@pytest.fixture
def break_on(monkeypatch):
    """Makes a function of `entities` do its work, and then this as well, for the id `broken`."""

    def patch(name, action):
        original = getattr(entities, name)

        def breaking(session, side, id_):
            result = original(session, side, id_)
            return action(session) if id_ == "broken" else result

        monkeypatch.setattr(entities, name, breaking)

    return patch


def bad_statement(session):
    session.execute(text("INSERT INTO items (dataset) VALUES (NULL)"))


@pytest.mark.parametrize("action", [lambda _: 1 / 0, bad_statement], ids=["python", "sql"])
def test_a_write_that_crashes_fails_alone_and_leaves_nothing(shop, break_on, action):
    break_on("add", action)
    names = [f"{action.__name__.strip('<>')}{number}" for number in range(3)]
    sent = ["broken", names[0], names[0], "broken", "broken", names[1], names[2], "broken"]
    answers = run(shop, *(entry("PUT", f"/users/{name}") for name in sent))
    assert codes(answers) == [500, 201, 409, 500, 500, 201, 201, 500]
    assert shop.catalogue("users").keys() & set(sent) == set(names)


def test_a_read_that_crashes_does_not_stop_its_batch(shop, break_on):
    break_on("find", bad_statement)
    reads = [entry("GET", f"/items/{name}") for name in ("A0", "broken", "A1")]
    assert codes(run(shop, *reads)) == [200, 500, 200]


def test_an_outage_fails_the_whole_commit_and_what_follows(shop, break_on):
    def outage(session):
        raise session.service.database.dialect.outages[0]

    break_on("add", outage)
    writes = [entry("PUT", f"/users/{name}") for name in ("lost", "broken", "unreached")]
    assert codes(run(shop, entry("GET", "/items/A0"), *writes)) == [200, 503, 503, 503]
    assert "lost" not in shop.catalogue("users")


def test_a_session_forgets_the_revision_of_a_write_that_was_rolled_back(shop):
    with shop.service.open(shop.id) as session:
        before = session.state
        with pytest.raises(ZeroDivisionError), session.writing():
            session.update(id=1 / 0)
        assert session.state == before


RECOMMENDATIONS = [
    *(entry("GET", f"/recomms/users/{user}/items/") for user in ("a0", "b0", "a0")),
    entry("GET", "/recomms/items/A0/items/"),
    entry("GET", "/recomms/items/A0/items/", targetUserId="b1", userImpact=0.5),
    entry("GET", "/recomms/users/a1/users/"),
]


def test_a_batch_gives_the_lists_that_its_entries_get_alone(shop):
    asked = [
        *RECOMMENDATIONS,
        *(entry("GET", "/recomms/users/new/items/", cascadeCreate=c) for c in (False, True, False)),
    ]
    together = run(shop, *asked)
    shop.delete("users", "new")
    assert lists(together) == lists([run(shop, each)[0] for each in asked])
    assert codes(together)[-3:] == [404, 200, 200]


def test_recommendations_need_no_connection_after_their_shared_trip(shop, monkeypatch):
    expected = run(shop, *RECOMMENDATIONS)
    with shop.service.open(shop.id) as session:
        caller = Caller(ImpressionLog(shop.service), histories=read_ahead(session, RECOMMENDATIONS))
    monkeypatch.setattr(shop.service.database, "connect", None)
    answers = [
        run_all(shop.service, session.state, [(caller, each)])[0] for each in RECOMMENDATIONS
    ]
    assert lists(answers) == lists(expected)
