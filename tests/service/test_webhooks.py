"""The tests send the messages themselves, and only ever to loopback."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from benches import Bench, open_service, purchases
from receivers import Receiver, is_genuine
from sqlalchemy import delete, update

from app.infra.tables import deliveries as table
from app.services import datasets, jobs, webhooks
from app.services.leases import Lease
from app.services.webhooks import Webhook
from recengine import InvalidInputError
from workers import deliveries
from workers.deliveries import PAUSES, send_due_webhooks


@pytest.fixture(scope="module")
def service(postgres, tmp_path_factory):
    opened = open_service(tmp_path_factory.mktemp("webhooks"), postgres)
    with closing(opened.database):
        yield opened


@pytest.fixture
def receiver():
    with closing(Receiver()) as server:
        yield server


def allow(service, *hosts):
    service.settings = service.settings.model_copy(update={"webhook_hosts": list(hosts)})


class Hooked(Bench):
    def __init__(self, service, receiver):
        super().__init__(service)
        self.do(webhooks.store, Webhook(url=receiver.url))
        self.secret = self.do(webhooks.describe)["secret"]

    def end_a_job(self):
        self.do(jobs.cancel, job := self.do(jobs.add, "training", {}))
        return job

    def delivery(self):
        [only] = self.do(webhooks.describe)["deliveries"]
        return only["status"], only["attempts"], only["error"]

    def send(self, after=0):
        with self.service.database.writing() as connection:
            connection.execute(update(table).values(due_at=table.c.due_at - after))
        send_due_webhooks(self.service)


@pytest.fixture
def shop(service, receiver):
    allow(service, "127.0.0.1")
    with service.database.writing() as connection:
        connection.execute(delete(table))
    return Hooked(service, receiver)


def test_every_way_of_ending_sends_one_signed_message(shop, receiver):
    imported, cancelled = shop.upload(purchases(("ann", "tea", 1)))["id"], shop.end_a_job()
    broken, waiting = shop.submit("broken"), shop.do(jobs.add, "training", {})
    Lease.claim(shop.service, broken, "test").fail("Line 1 is wrong.")
    Bench(shop.service).upload(purchases(("bo", "jam", 1)))
    with ThreadPoolExecutor(4) as workers:
        list(workers.map(send_due_webhooks, [shop.service] * 4))
    shop.send(after=10**6)
    heard = receiver.jobs(shop.secret)
    assert sorted((job["id"], job["status"]) for job in heard) == sorted(
        {imported: "succeeded", cancelled: "cancelled", broken: "failed", waiting: "failed"}.items()
    )
    assert {job["dataset"] for job in heard} == {shop.id}
    headers, body = receiver.received[0]
    assert not is_genuine(shop.secret, headers, body + b" ")


@pytest.mark.parametrize("status", [500, 307])
def test_a_refused_message_is_tried_after_ever_longer_pauses(shop, receiver, status, monkeypatch):
    pauses = [100 * pause for pause in PAUSES]  # so that the test's own time counts for nothing
    monkeypatch.setattr(deliveries, "PAUSES", pauses)
    receiver.status = status
    job = shop.end_a_job()
    shop.send()
    for attempts, pause in enumerate(pauses, 1):
        shop.send(after=pause / 5)
        assert shop.delivery() == ("pending", attempts, f"HTTP status {status}")
        shop.send(after=pause)
    shop.send(after=10**9)
    assert shop.delivery()[0] == "failed"
    assert [headers["webhook-id"] for headers, _ in receiver.received] == [job] * (len(PAUSES) + 1)


def test_a_message_outlives_the_worker_that_claimed_it(shop, receiver):
    job = shop.end_a_job()
    assert len(deliveries.claim(shop.service)) == 1
    shop.send()
    assert not receiver.received
    shop.send(after=60)
    assert [heard["id"] for heard in receiver.jobs(shop.secret)] == [job]
    assert shop.delivery() == ("delivered", 2, None)


def test_a_silent_receiver_is_given_up_on(shop, receiver, monkeypatch):
    monkeypatch.setattr(deliveries, "_ATTEMPT_SECONDS", 0.2)
    receiver.may_answer.clear()
    shop.end_a_job()
    shop.send()
    assert shop.delivery() == ("pending", 1, "timed out")


def test_one_datasets_backlog_does_not_hold_up_another(shop, receiver, monkeypatch):
    monkeypatch.setattr(deliveries, "_AT_ONCE", 2)
    for _ in range(3):
        shop.end_a_job()
    (other := Hooked(shop.service, receiver)).end_a_job()
    assert {message.dataset_id for message in deliveries.claim(shop.service)} == {shop.id, other.id}


def test_a_private_address_is_refused_when_set_and_when_sent_to(shop, receiver):
    allow(shop.service)
    for host in ("127.0.0.1", "localhost", "127.1", "[::ffff:127.0.0.1]"):
        with pytest.raises(InvalidInputError, match="RECENGINE_WEBHOOK_HOSTS"):
            shop.do(webhooks.store, Webhook(url=f"http://{host}:{receiver.server_port}/"))
    shop.end_a_job()
    shop.send()
    assert shop.delivery() == ("pending", 1, "a private address whose host is not allowed")
    assert not receiver.received


@pytest.mark.parametrize(
    "url", ["", "hook", "ftp://127.0.0.1/", "http://127.0.0.1:99999", "http://\0"]
)
def test_only_an_http_url_is_taken(url):
    with pytest.raises(InvalidInputError, match="http or https"):
        Webhook.parse({"url": url})


def test_the_secret_stays_until_it_is_rotated(shop, receiver):
    shop.do(webhooks.store, Webhook(url=f"{receiver.url}/2"))
    shop.do(datasets.reset)
    assert shop.do(webhooks.describe)["secret"] == shop.secret
    shop.do(webhooks.store, Webhook(url=receiver.url, rotate_secret=True))
    assert shop.do(webhooks.describe)["secret"] != shop.secret


def test_a_deleted_webhook_hears_no_more(shop, receiver):
    shop.end_a_job()
    shop.do(webhooks.remove)
    shop.end_a_job()
    shop.send()
    assert (receiver.received, shop.stored("deliveries")) == ([], 0)
