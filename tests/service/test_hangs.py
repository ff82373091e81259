"""PostgreSQL stops answering, or holds a lock, and the API process goes on."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress

import psutil
import psycopg2
import pytest
from deployments import eventually
from shops import Shop, ids

pytestmark = pytest.mark.parametrize("postgres", ["rq"], indirect=True)

PATIENCE = 60


@contextmanager
def frozen(postgres):
    server = psutil.Process(int((postgres.folder / "postmaster.pid").read_text().split()[0]))
    server.suspend()
    children = server.children()
    try:
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.suspend()
        yield
    finally:
        for process in (*children, server):
            with suppress(psutil.NoSuchProcess):
                process.resume()


def test_a_frozen_database_gives_503s_and_leaves_the_process_healthy(postgres, api, shop):
    shop.view("ann", "tea")

    def status(method, path):
        return api.request(method, path, timeout=PATIENCE).status_code

    read = "GET", f"/{shop.id}/recomms/users/ann/items/"
    with ThreadPoolExecutor(50) as callers, frozen(postgres):
        calls = [
            callers.submit(status, *c)
            for c in (("GET", shop.path), ("PUT", f"/{shop.id}/items/jam"))
        ]
        while wait(calls, 0.5).not_done and len(calls) < 2 * PATIENCE:
            calls.append(callers.submit(status, *read))
        assert {call.result() for call in calls} | {status(*read)} == {503}
        assert (status("GET", "/health"), status("GET", "/ready")) == (200, 503)
    eventually(lambda: status("GET", "/ready") == status(*read) == 200)


def test_a_locked_dataset_holds_up_no_other(deployment, api, other_api, shop):
    shop.view("ann", "tea")
    with (
        ThreadPoolExecutor(45) as callers,
        closing(psycopg2.connect(deployment.settings["database_url"])) as holder,
    ):
        cursor = holder.cursor()
        cursor.execute("SELECT 1 FROM datasets WHERE id = %s FOR UPDATE", (shop.id,))
        shop.for_user("ann")  # its impression cannot be stored
        calls = [callers.submit(shop.for_user, f"new{n}", cascadeCreate=True) for n in range(45)]

        def waiting():
            cursor.execute("SELECT count(*) FROM pg_locks WHERE NOT granted")
            return cursor.fetchone()[0]

        eventually(lambda: waiting() >= 13)
        other = Shop(api)
        other.view("ann", "tea")
        path = f"/{other.id}/recomms/next/items/{other.for_user('ann')['recommId']}"
        eventually(lambda: other_api.get(path).is_success, 20)
        assert not any(call.done() for call in calls)
    assert [ids(call.result()) for call in calls] == [["tea"]] * 45
