"""Figures, logs, readiness, limits and shutdown. Most share one service with two processes."""

import json
import re
import signal
import socket
import sqlite3
import threading
import time
from contextlib import closing
from http.client import HTTPConnection

import pytest
from deployments import Deployment, eventually, free_port
from prometheus_client.parser import text_string_to_metric_families
from recombee_requests import entry, signed
from shops import Shop, two_tastes

from app.api import health, rates
from app.api.bodies import MAX_JSON_BYTES, MAX_NESTING
from app.api.stopping import STOPPING
from app.errors import TooManyError, UnavailableError
from app.infra.schema import migrate
from app.infra.settings import Settings
from app.services import datasets, jobs
from app.services.config import DatasetSettings
from app.services.readiness import Readiness
from app.services.service import Service
from recengine import Dataset, TrainingError, train
from workers.jobs import Supervisor

ENDLESS = {"algorithms": ["als"], "strategy": "random", "budget": {"trials": 1000}}
ALONE = {"connection": "close"}  # so that either process may answer


def figures(api):
    families = text_string_to_metric_families(api.get("/metrics").raise_for_status().text)
    return [sample for family in families for sample in family.samples]


def figure(api, name, **labels):
    matching = (s for s in figures(api) if s.name == name and labels.items() <= s.labels.items())
    return sum(sample.value for sample in matching)


def log_lines(deployment):
    return [json.loads(line) for line in deployment.log.read_text().splitlines()]


def test_lists_are_counted_by_how_much_of_them_is_a_fallback(api, shop):
    shop.upload(two_tastes())
    shop.for_user("a0")
    shop.train()
    shop.call("PUT", "/items/new")
    shop.for_user("a0")
    shop.for_user("a0", count=100)
    shop.for_user("stranger", cascadeCreate=True)
    shop.for_user("a0", logic="recombee:popular")
    shop.for_user("a0", filter="false")
    counted = {
        (s.labels["source"], s.labels["fallback"]): s.value
        for s in figures(api)
        if s.name == "recengine_recommendations_total" and s.labels["dataset"] == shop.id
    }
    assert counted == {
        ("co-occurrence", "whole"): 1,
        ("model", "none"): 1,
        ("model", "part"): 1,
        ("popularity", "whole"): 1,
        ("popularity", "none"): 1,
        ("nothing", "whole"): 1,
    }
    assert 0 < figure(api, "recengine_model_age_seconds", dataset=shop.id) < 300
    assert eventually(lambda: api.ok("GET", "/ready")["status"] == "ok")
    assert figure(api, "recengine_dependency_up") == 4


def test_no_label_or_log_line_holds_what_a_caller_wrote(deployment, api, shop):
    for path in ("/{}/users/odd", "/{}/odd/", "/odd/items/list/", "/v1/jobs/odd", "/ui/odd"):
        api.get(path.format(shop.id) + "?odd=odd")
    api.request("PURGE", f"/{shop.id}/search/users/odd/items/")
    api.get("/ui/datasets/odd/models")
    api.post("/ui/datasets/odd/rollback", headers={"sec-fetch-site": "same-origin"})
    labels = {value for sample in figures(api) for value in sample.labels.values()}
    assert not [label for label in labels if "odd" in label or label == "PURGE"]
    assert {"/{dataset}/users/{userId}", "/v1/jobs/{job}", "/ui/datasets/{dataset}/models"} < labels
    assert not re.search(r'[/"=]odd\b', deployment.log.read_text())


def test_a_request_id_is_returned_and_names_the_lines_of_its_job(deployment, api, shop):
    made = [api.get(path).headers["x-request-id"] for path in ("/health", "/ui", "/no/route")]
    assert len(set(made)) == 3
    assert " " not in api.get("/health", headers={"x-request-id": "a b"}).headers["x-request-id"]

    own = {"x-request-id": f"from-{shop.id}"}
    answer = api.post(f"{shop.path}/imports?wait=100", content="user,item\na,b\n", headers=own)
    assert answer.headers["x-request-id"] == own["x-request-id"]
    job = answer.json()["id"]
    expected = {
        ("POST /v1/datasets/{dataset}/imports 202", None),
        (f"Job {job} (import) started", job),
        (f"Job {job} succeeded", job),
    }

    def logged():
        lines = (
            line for line in log_lines(deployment) if line.get("requestId") == f"from-{shop.id}"
        )
        return {(line["message"], line.get("jobId")) for line in lines}

    eventually(lambda: logged() == expected, 10)


def test_nesting_up_to_the_limit_is_stored_and_read_back_and_deeper_is_refused(api, shop):
    def view(depth):
        nested = '{"a":' * (depth - 1) + "1" + "}" * (depth - 1)
        return f'{{"userId":"u","itemId":"i","cascadeCreate":true,"additionalData":{nested}}}'

    api.ok("POST", f"/{shop.id}/detailviews/", content=view(MAX_NESTING))
    assert len(shop.call("GET", "/users/u/detailviews/")) == 1
    for path in (f"/{shop.id}/detailviews/", f"/{shop.id}/batch/", f"{shop.path}/tuning-jobs"):
        for depth in (MAX_NESTING + 1, 100_000):
            assert "nested more than" in api.refused(400, "POST", path, content=view(depth))


@pytest.mark.parametrize(
    "path", ["/{}/detailviews/", "/v1/datasets/{}/tuning-jobs", "/ui/sign-in"], ids=range(3)
)
def test_a_body_over_the_limit_is_refused_before_it_is_sent(deployment, shop, path):
    head = (
        f"POST {path.format(shop.id)} HTTP/1.1\r\nhost: x\r\norigin: http://x\r\n"
        f"authorization: Bearer {deployment.key}\r\ncontent-length: {MAX_JSON_BYTES + 1}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", deployment.port), 30) as connection:
        connection.sendall(head.encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_the_rate_allows_a_burst_then_its_pace_and_each_dataset_its_own(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(rates, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    bucket = rates.Rates(8)

    def admitted(dataset):
        for count in range(1000):
            try:
                bucket.take(dataset)
            except TooManyError:
                return count
        return "all"

    assert (admitted(1), admitted(2)) == (8 * rates.BURST_SECONDS,) * 2
    now[0] += 2
    assert admitted(1) == 16
    now[0] += 3600
    assert admitted(1) == 8 * rates.BURST_SECONDS


@pytest.fixture
def service(tmp_path, monkeypatch):
    monkeypatch.setenv("RECENGINE_DATA_DIR", str(tmp_path))
    service = Service(Settings(max_job_bytes=1_000_000))
    migrate(service.database)
    yield service
    service.database.close()


def test_a_job_over_its_memory_limit_is_stopped_and_told_why(service):
    datasets.register(service, "shop", DatasetSettings())
    with service.open("shop") as session:
        job = jobs.add(session, "training", {})
    with closing(Supervisor(service, "models", threading.Event())) as supervisor:
        supervisor.run(job)
    assert "RECENGINE_MAX_JOB_BYTES" in jobs.find(service, job)["error"]


def test_a_model_that_would_pass_the_limit_is_refused_before_training(tmp_path, monkeypatch):
    (tmp_path / "events.csv").write_text(two_tastes())
    monkeypatch.setenv("RECENGINE_MAX_JOB_BYTES", "1000000")
    with pytest.raises(TrainingError, match="Not enough memory"):
        train(Dataset.read(tmp_path / "events.csv"), "als")


def test_a_dependency_that_hangs_is_reported_and_asked_only_once(service, monkeypatch):
    calls, freed = [], threading.Event()
    monkeypatch.setattr(service.queue, "is_reachable", lambda: calls.append(1) or freed.wait())
    readiness = Readiness(service)
    try:
        answers = [readiness.check() for _ in range(2)]
    finally:
        freed.set()
    assert [(answer["database"], answer["queue"]) for answer in answers] == [(True, False)] * 2
    assert len(calls) == 1
    eventually(lambda: readiness.check()["queue"])


def test_a_process_that_is_asked_to_stop_is_not_ready(monkeypatch):
    monkeypatch.setattr(STOPPING, "is_set", lambda: True)
    with pytest.raises(UnavailableError, match="stopping"):
        health.ready(None)


class TestTwoProcessesWithLowLimits:
    @pytest.fixture(scope="class")
    @staticmethod
    def small(tmp_path_factory):
        limits = {"public_rate": 0.2, "max_queued_jobs": 2, "drain_seconds": 1, "stop_seconds": 60}
        with closing(Deployment(tmp_path_factory.mktemp("small"), **limits)) as deployment:
            deployment.port = free_port()
            deployment.api = deployment.start_api(deployment.port, "--processes", 2)
            yield deployment

    def test_figures_add_up_over_the_processes(self, small):
        shop, route = Shop(small.api), {"route": "/{dataset}/items/list/"}
        sent = 0

        def both_have_answered():
            nonlocal sent
            small.api.ok("GET", f"/{shop.id}/items/list/", headers=ALONE)
            small.api.ok("PATCH", shop.path, headers=ALONE)  # a change is logged, with its pid
            sent += 1
            return len({line["pid"] for line in log_lines(small) if "route" in line}) == 2

        eventually(both_have_answered)
        eventually(lambda: figure(small.api, "recengine_requests_total", **route) == sent, 10)
        seconds = "recengine_request_duration_seconds"
        assert figure(small.api, f"{seconds}_bucket", le="+Inf", **route) == sent
        assert 0 < figure(small.api, f"{seconds}_sum", **route) < 10 * sent

    def test_the_public_token_is_refused_past_its_rate_and_nobody_else_is(self, small):
        api, shop, other = small.api, Shop(small.api), Shop(small.api)
        view = {"userId": "ann", "itemId": "tea", "cascadeCreate": True}

        def public(shop, path, body):
            url = signed(f"/{shop.id}{path}", shop.public_token, "frontend")
            return api.post(url, json=body, headers={"authorization": ""})

        views = {
            "requests": [entry("POST", "/detailviews/", view | {"timestamp": n}) for n in range(50)]
        }
        assert public(shop, "/batch/", views).status_code == 200
        for path, body in (
            ("/batch/", views),
            ("/detailviews/", view),
            ("/recomms/users/ann/items/", {}),
        ):
            refused = public(shop, path, body)
            assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert shop.counts() == (1, 1, 50)
        shop.for_user("ann")
        # Its one token pays for a request, also one that has to start again on a thread.
        asked = {"cascadeCreate": True}
        assert public(other, "/recomms/users/ann/items/", asked).status_code == 200

    def test_a_full_queue_refuses_jobs_of_that_dataset_only(self, small):
        api, shop = small.api, Shop(small.api)
        shop.upload(two_tastes())
        running = shop.submit("tuning", ENDLESS)
        eventually(lambda: shop.job(running)["status"] == "running")
        queued = [shop.submit("training", {}) for _ in range(2)]
        assert "2 queued jobs" in api.refused(429, "POST", f"{shop.path}/training-jobs")
        api.refused(429, "POST", f"{shop.path}/imports", content=two_tastes())
        Shop(api).upload(two_tastes())
        depth = [figure(api, "recengine_jobs", lane="models", status=s) for s in jobs.UNFINISHED]
        assert depth == [2, 1]
        assert figure(api, "recengine_oldest_queued_job_seconds", lane="models") > 0
        for job in (*queued, running):
            api.ok("POST", f"/v1/jobs/{job['id']}/cancel")

    def test_stopping_finishes_requests_stores_impressions_and_hands_the_job_back(self, small):
        api, shop = small.api, Shop(small.api)
        shop.upload(two_tastes())
        job = shop.submit("tuning", ENDLESS)
        eventually(lambda: shop.job(job)["status"] == "running")
        waiting, asking = (HTTPConnection("127.0.0.1", small.port, timeout=60) for _ in range(2))
        key, body = {"authorization": api.headers["authorization"]}, b'{"count":3}'
        with closing(waiting), closing(asking):
            for connection in (waiting, asking):  # so that a process has surely accepted it
                connection.request("GET", "/health")
                connection.getresponse().read()
            waiting.request("GET", f"/v1/jobs/{job['id']}?wait=600", headers=key)
            unfinished = key | {"content-length": len(body)}
            asking.request("POST", f"/{shop.id}/recomms/users/a0/items/", body[:5], unfinished)
            small.processes[0].send_signal(signal.SIGTERM)
            assert json.load(waiting.getresponse())["status"] == "running"
            time.sleep(1.5)  # usually past the drain; the answer is due either way
            asking.send(body[5:])
            recomm_id = json.load(asking.getresponse())["recommId"]
        assert small.processes[0].wait(60) == 0
        with closing(sqlite3.connect(small.folder / "data/recengine.db")) as database:
            assert (recomm_id,) in database.execute("SELECT id FROM impressions")
            handed_back = database.execute(
                "SELECT status, crashes FROM jobs WHERE id = ?", [job["id"]]
            )
            assert handed_back.fetchone() == ("queued", 0)
        assert {line["level"] for line in log_lines(small)} <= {"info", "warning"}
