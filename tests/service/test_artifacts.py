"""What both artifact stores do, and what a bucket does when it is away."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from deployments import eventually
from seaweed import AWS_ENVIRONMENT, Seaweed

from app.errors import ArtifactError, UnavailableError
from app.infra import buckets
from app.infra.artifacts import Folder
from app.infra.buckets import open_store
from app.infra.settings import Settings
from recengine import InvalidInputError

NAME = "datasets/1/models/a/model"


@pytest.fixture(scope="module", autouse=True)
def _loopback_only():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (AWS_ENVIRONMENT | {"AWS_ENDPOINT_URL": "http://127.0.0.1:1"}).items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="module")
def seaweed(require_programs):
    require_programs("weed")
    server = Seaweed()
    yield server
    server.close()


def two_hosts(folder, url, patience=60, **settings):
    """Patient, since on a busy machine the server may take longer than a request would wait."""
    stores = [open_store(Settings(data_dir=folder / n, artifact_url=url, **settings)) for n in "ab"]
    for store in stores:
        store.patience = patience
    return stores


@pytest.fixture(params=["folder", "bucket"])
def hosts(request, tmp_path):
    if request.param == "folder":
        return two_hosts(tmp_path, str(tmp_path / "shared"))
    return two_hosts(tmp_path, request.getfixturevalue("seaweed").new_url())


def put(store, name, content=b"content"):
    with store.draft() as draft:
        draft.write_bytes(content)
        store.publish(draft, name)
        assert not draft.exists()


def age(folder, seconds):
    for path in folder.rglob("*"):
        os.utime(path, (path.stat().st_mtime - seconds,) * 2)


@pytest.mark.parametrize("size", [0, 7, 11 << 20], ids=["empty", "small", "in parts"])
def test_what_one_host_publishes_another_reads(hosts, size, monkeypatch):
    monkeypatch.setattr(buckets, "_MOVED_AT_ONCE", 4 << 20)
    one, other = hosts
    assert other.find(NAME) is None
    put(one, NAME, content := os.urandom(size))
    assert other.fetch(NAME).read_bytes() == other.at_hand(NAME).read_bytes() == content
    [file] = other.folders()[Folder(1, "models", "a")]
    assert (file.name, file.size) == (NAME, size)
    assert file.written_at == pytest.approx(time.time(), abs=600)
    assert other.is_reachable()


def test_a_deleted_folder_is_gone_for_all_and_its_namesakes_stay(hosts):
    one, other = hosts
    for name in (NAME, "datasets/10/models/a/model"):
        put(one, name)
        other.fetch(name)
    for _ in range(2):
        one.delete_folder("datasets/1")
    assert other.find(NAME) is None
    assert list(other.folders()) == [Folder(10, "models", "a")]
    with pytest.raises(ArtifactError, match="RECENGINE_ARTIFACT_URL"):
        other.fetch(NAME)


def test_a_draft_is_never_seen_and_is_removed_even_if_its_writer_dies(hosts, tmp_path):
    one, other = hosts
    with one.draft() as failed:
        failed.write_bytes(b"half")
    (abandoned := failed.with_name("abandoned")).write_bytes(b"half")
    one.tidy_this_machine()
    assert (failed.exists(), abandoned.exists(), other.folders()) == (False, True, {})
    age(tmp_path, 4000)
    one.tidy_this_machine()
    assert not abandoned.exists()


def test_a_listing_goes_past_the_first_page(seaweed, tmp_path):
    url = seaweed.new_url()
    root = url.removeprefix("s3://").partition("?")[0]
    names = [f"datasets/1/jobs/a/{number}" for number in range(1010)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: seaweed.client.copy_file("test/probe", f"{root}/{name}"), names))
    store, _ = two_hosts(tmp_path, url)
    assert sorted(file.name for file in store.files("datasets")) == sorted(names)
    store.delete_folder("datasets/1")
    assert store.files("datasets") == []


def test_the_cache_drops_the_least_used_but_not_what_is_borrowed(seaweed, tmp_path):
    store, _ = two_hosts(tmp_path, seaweed.new_url(), cache_bytes=20)
    for name in "abc":
        put(store, name, b"8 bytes.")
    with store.borrow("a") as borrowed:
        for name in "bc":
            age(tmp_path, 100)
            store.fetch(name)
        assert [bool(store.at_hand(name)) for name in "abc"] == [False, True, True]
        assert borrowed.read_bytes() == b"8 bytes."
    age(tmp_path, 4000)
    store.tidy_this_machine()
    assert not any(map(store.at_hand, "abc"))


def test_an_interrupted_upload_leaves_no_short_object(seaweed, tmp_path, monkeypatch):
    def run_out(*_):
        yield 0
        raise MemoryError

    monkeypatch.setattr(buckets, "_MOVED_AT_ONCE", 2)
    monkeypatch.setattr(buckets, "range", run_out, raising=False)
    one, other = two_hosts(tmp_path, seaweed.new_url())
    with pytest.raises(MemoryError):
        put(one, NAME)
    assert other.find(NAME) is None


def test_a_missing_bucket_or_wrong_key_is_not_taken_for_a_missing_file(
    seaweed, tmp_path, monkeypatch
):
    lost, _ = two_hosts(tmp_path, seaweed.new_url("absent"), patience=0)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    refused, _ = two_hosts(tmp_path, seaweed.new_url(), patience=0)
    for store in (lost, refused):
        with pytest.raises(UnavailableError, match="not available"):
            store.find(NAME)
        assert not store.is_reachable()


def test_without_the_bucket_a_request_is_refused_and_a_job_waits(seaweed, tmp_path):
    api, worker = two_hosts(tmp_path, seaweed.new_url())
    put(worker, NAME)
    api.fetch(NAME)
    api.patience = worker.seconds_waited = 0
    writing = threading.Thread(target=put, args=(worker, "late"))
    seaweed.process.send_signal(signal.SIGSTOP)  # worse than dead: it takes calls, and says nothing
    try:
        writing.start()
        for call in (api.find, api.delete_folder, api.files, lambda name: put(api, name)):
            with pytest.raises(UnavailableError, match="not available"):
                call("other")
        assert api.fetch(NAME).read_bytes() == b"content"
        eventually(lambda: worker.seconds_waited)
    finally:
        seaweed.process.send_signal(signal.SIGCONT)
    writing.join()
    eventually(api.is_reachable)
    api.patience = 60
    assert api.fetch("late").read_bytes() == b"content"


class FaultyBucket(BaseHTTPRequestHandler):
    """It holds NAME, but cuts each download short and reports inside a 200 that deleting failed."""

    def answer(self, status, body="", length=None):
        self.send_response(status)
        self.send_header("content-length", str(length or len(body)))
        self.send_header("connection", "close")
        self.end_headers()
        self.wfile.write(body.encode())

    def do_HEAD(self):
        self.answer(200 if self.path in ("/b", f"/b/{NAME}") else 404, length=100)

    def do_GET(self):
        if "list-type" not in self.path:
            return self.answer(206, "short", length=100)
        found = f"<KeyCount>1</KeyCount><Contents><Key>{NAME}</Key></Contents>"
        return self.answer(200, f"<ListBucketResult>{found}</ListBucketResult>")

    def do_PUT(self):
        self.server.received.append(self.rfile.read(int(self.headers["content-length"])))
        self.answer(200)

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.answer(200, f"<DeleteResult><Error><Key>{NAME}</Key></Error></DeleteResult>")


def test_uploads_are_plain_and_a_cut_download_or_failed_deletion_is_noticed(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(buckets, "_RESTING_SECONDS", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), FaultyBucket) as server:
        server.received = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"s3://b?endpoint_override=127.0.0.1:{server.server_port}&scheme=http"
        store, _ = two_hosts(tmp_path, url)
        put(store, NAME)
        store.patience = 0
        for call, name in ((store.find, NAME), (store.delete_folder, "datasets/1")):
            with pytest.raises(UnavailableError):
                call(name)
        server.shutdown()
    assert (set(server.received), store.at_hand(NAME)) == ({b"content"}, None)
    assert "partial file" in caplog.text
    assert "errors when deleting" in caplog.text


def test_a_job_does_not_wait_for_ever(tmp_path, caplog):
    store, _ = two_hosts(tmp_path, "s3://bucket")  # at AWS_ENDPOINT_URL, where nothing listens
    store.patience = 0.01
    with pytest.raises(ArtifactError, match="not available for"):
        store.find(NAME)
    assert "connect" in caplog.text


@pytest.mark.parametrize(
    "url", ["gs://b", "s3://", "s3://me:hunter2@b", "s3://b/../c", "s3://b?secret=hunter2"]
)
def test_a_wrong_address_is_refused_without_repeating_it(tmp_path, url):
    with pytest.raises(InvalidInputError, match="RECENGINE_ARTIFACT_URL") as refusal:
        two_hosts(tmp_path, url)
    assert "hunter2" not in str(refusal.value)
