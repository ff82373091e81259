"""What each database does at its limits, and when it or its clients misbehave."""

import math
import random
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg2
import pytest
from benches import Bench, open_service
from deployments import eventually
from shops import two_tastes
from sqlalchemy import event, insert, make_url

from app.errors import UnavailableError
from app.infra import tables
from app.infra.database import Database, Query
from app.infra.dialects import postgres as postgres_dialect
from app.infra.dialects import sqlite
from app.infra.schema import migrate
from app.infra.settings import Settings
from app.services import freshness, jobs
from app.services.leases import Lease
from recengine import InvalidInputError

ON_SQLITE = pytest.mark.parametrize("postgres", ["embedded"], indirect=True)
ON_POSTGRES = pytest.mark.parametrize("postgres", ["rq"], indirect=True)


@pytest.fixture
def shop(postgres, tmp_path):
    service = open_service(tmp_path, postgres)
    with closing(service.database):
        yield Bench(service)


def administer(url, sql):
    with closing(psycopg2.connect(url)) as connection:
        connection.autocommit = True
        connection.cursor().execute(sql)


def set_by_default(shop, setting):
    """For the connections that it makes from now on."""
    url = shop.service.settings.database_url.get_secret_value()
    administer(
        f"{url.rpartition('/')[0]}/postgres", f"ALTER DATABASE {make_url(url).database} {setting}"
    )


def test_the_longest_id_fits_in_an_index(shop):
    id_ = "".join(map(chr, random.Random(0).sample(range(0x10000, 0x10FFFF), 512)))
    shop.upload(f"user,item\n{id_},{id_}\n")
    assert list(shop.amounts()) == [(id_, id_)]


def test_a_job_ends_whatever_its_result_or_error_holds(shop):
    good, bad = (
        Lease.claim(shop.service, shop.do(jobs.add, "training", {}), "test") for _ in range(2)
    )
    with good.writing() as session:
        good.succeed(session, {"figures": [math.nan, math.inf, 0.1]})
    bad.fail("a\0b\udc80")
    assert jobs.find(shop.service, good.job.id)["result"] == {"figures": [None, None, 0.1]}
    assert jobs.find(shop.service, bad.job.id)["error"] == "ab?"


@ON_SQLITE
def test_a_process_starts_while_another_writes(shop):
    with ThreadPoolExecutor(1) as other, shop.service.database.writing():
        assert other.submit(migrate, shop.service.database).result()


@ON_SQLITE
def test_the_log_is_trimmed_while_readers_overlap(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_LOG_BYTES", 1)
    stopping, log = threading.Event(), tmp_path / "recengine.db-wal"

    def read():
        with shop.service.open(shop.id) as session:
            while not stopping.is_set():
                with session.snapshot():
                    stopping.wait(0.02)

    with ThreadPoolExecutor(3) as readers:
        reading = [readers.submit(read) for _ in range(3)]
        try:
            for number in range(20):
                shop.buy("ann", f"item{number}")
            assert log.stat().st_size
            eventually(lambda: shop.service.database.dialect.trim_log() or not log.stat().st_size)
        finally:
            stopping.set()
    assert ([each.exception() for each in reading], len(shop.amounts())) == ([None] * 3, 20)


@ON_SQLITE
def test_looking_for_work_does_not_read_the_history_of_imports(shop):
    shop.upload(two_tastes())
    queued, steps = shop.do(jobs.add, "training", {}), []

    @event.listens_for(shop.service.database.dialect.engine, "checkout")
    def count_steps(connection, *_):
        connection.set_progress_handler(lambda: steps.append(1), 10)

    def cost():
        steps.clear()
        assert queued in jobs.ready_ids(shop.service, "models")
        for look in (freshness.submit_if_due, jobs.precedents, jobs.require_room):
            shop.do(look)
        return len(steps)

    before = cost()
    old = {"kind": "import", "request": {}, "status": "succeeded", "created_at": 0}
    with shop.service.open(shop.id) as session, session.writing():
        rows = [old | {"id": str(n), "number": -n, "dataset": session.key} for n in range(1, 2000)]
        session.execute(insert(tables.jobs), rows)
    assert cost() < before + 100


def test_an_unusable_sqlite_is_refused_in_words(tmp_path, monkeypatch):
    with pytest.raises(InvalidInputError, match="no folder"):
        Database(Settings(database_url=f"sqlite:///{tmp_path}/absent/file"))
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(InvalidInputError, match=r"3\.35 or later"):
        Database(Settings(database_url=f"sqlite:///{tmp_path}/file"))


def test_a_password_is_unescaped_once_and_never_taken_for_a_host():
    database = Database(Settings(database_url="postgres://me:a%40b%2525@127.0.0.1/shop"))
    assert database.dialect.engine.url.password == "a@b%25"
    with pytest.raises(InvalidInputError, match="%40"):
        Database(Settings(database_url="postgres://me:a@b@127.0.0.1/shop"))


@ON_POSTGRES
def test_a_frozen_writer_keeps_nobody_waiting_for_ever(shop, monkeypatch):
    monkeypatch.setitem(postgres_dialect._SESSION_OPTIONS, "lock_timeout", "10ms")
    dialect = shop.service.database.dialect
    dialect.engine.dispose()
    with shop.service.open(shop.id) as frozen, frozen.writing(), pytest.raises(UnavailableError):
        shop.buy("ann", "tea")

    def others_can_write():
        try:
            shop.buy("ann", "tea")
        except UnavailableError:
            return False
        return True

    def freeze():
        with shop.service.open(shop.id) as frozen, frozen.writing():
            limit = "idle_in_transaction_session_timeout"
            assert frozen.connection.exec_driver_sql(f"SHOW {limit}").scalar() == "1min"
            frozen.connection.exec_driver_sql(f"SET LOCAL {limit} = 10")
            eventually(others_can_write)

    with pytest.raises(UnavailableError):
        freeze()
    assert list(shop.amounts()) == [("ann", "tea")]


@ON_POSTGRES
def test_a_server_that_has_become_read_only_is_left(shop):
    set_by_default(shop, "SET default_transaction_read_only = on")
    shop.service.database.dialect.engine.dispose()
    assert shop.amounts() == {}
    set_by_default(shop, "RESET default_transaction_read_only")
    with pytest.raises(UnavailableError):
        shop.buy("ann", "tea")
    shop.buy("ann", "tea")


@ON_POSTGRES
def test_a_servers_own_defaults_neither_fail_writes_nor_round_them(shop):
    set_by_default(shop, "SET default_transaction_isolation = serializable")
    set_by_default(shop, "SET extra_float_digits = 0")
    shop.service.database.dialect.engine.dispose()
    with ThreadPoolExecutor(4) as writers:
        list(writers.map(lambda n: shop.buy(f"user{n}", "tea", 0.1 + 0.2), range(12)))
    assert list(shop.amounts().values()) == [0.1 + 0.2] * 12


@ON_POSTGRES
def test_a_session_that_a_pooler_swapped_never_runs_the_wrong_statement(shop):
    one, other = Query("SELECT :n + 1"), Query("SELECT :n - 1")
    with shop.service.database.connect() as connection:
        fresh = dict(connection.info)
        assert one.first(connection, n=5) == (6,)
        believed = dict(connection.info)
        connection.exec_driver_sql("DEALLOCATE ALL")
        connection.info.clear()
        connection.info.update(fresh)
        other.first(connection, n=5)
        connection.info.update(believed)
        with pytest.raises(psycopg2.OperationalError, match="session mode"):
            one.first(connection, n=5)


@ON_POSTGRES
def test_a_database_that_cannot_hold_every_id_is_refused(postgres):
    url = postgres.new_database()
    name = f"{make_url(url).database}_latin"
    administer(url, f"CREATE DATABASE {name} ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    with pytest.raises(InvalidInputError, match="UTF8"):
        migrate(Database(Settings(database_url=f"{url}_latin")))
