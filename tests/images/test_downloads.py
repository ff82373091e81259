import gzip
import json
import threading

import pytest


def silent(handler):
    handler.server.closing.wait()


def dripping(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
    while not handler.server.closing.wait(0.01):
        handler.wfile.write(b"x")


def endless(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
    while True:
        handler.wfile.write(bytes(4096))


def hanging_up(handler):
    handler.close_connection = True


@pytest.mark.parametrize(
    ("page", "reason"),
    [
        ((404, {}, b""), "HTTP status 404"),
        ((302, {}, b""), "HTTP status 302"),
        ((302, {"Location": "/bad"}, b""), "too many redirects"),
        (b"<html>", "not a readable image"),
        (b"", "not a readable image"),
        ((200, {"Content-Encoding": "gzip"}, b"<html>"), "not a readable image"),
        ((200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(10**6))), "too many bytes"),
        (endless, "too many bytes"),
        (hanging_up, "the connection or its certificate failed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_image_is_counted_and_spares_the_others(
    embed, server, picture, reasons, page, reason
):
    server.pages = {"/bad": page, "/good": picture()}
    embedded = embed([server.url("/bad"), server.url("/good")], image_bytes=10**5, connections=1)
    assert reasons(embedded) == {reason: 1}
    assert embedded.ok.tolist() == embedded.vectors.any(axis=1).tolist() == [False, True]


@pytest.mark.parametrize("page", [silent, dripping])
def test_a_slow_image_is_given_up(embed, server, reasons, page):
    server.pages["/a"] = page
    assert reasons(embed([server.url("/a")], image_seconds=0.1)) == {"timed out": 1}


def test_all_downloads_together_have_a_limit(embed, server, reasons):
    server.pages["/a"] = silent
    embedded = embed([server.url(f"/a?{n}") for n in range(40)], total_seconds=0.1)
    assert reasons(embedded) == {"the time for all downloads ran out": 40}


def test_a_host_that_keeps_failing_is_left_alone(embed, server, reasons):
    server.pages["/a"] = hanging_up
    embedded = embed([server.url(f"/a?{n}") for n in range(9)], host_failures=2, connections=1)
    assert reasons(embedded)["not tried, as its host kept failing"] == 7
    assert len(server.requests) == 2


def test_scattered_failures_do_not_end_a_host(embed, server, reasons):
    server.pages["/a"] = hanging_up
    urls = [server.url(f"/{page}?{n}") for n in range(3) for page in ("a", "missing")]
    embed(urls, host_failures=2, connections=1)
    assert len(server.requests) == 6


def test_downloads_run_side_by_side(embed, server, picture):
    all_arrived = threading.Barrier(4, timeout=20)
    server.pages["/a"] = lambda _: (all_arrived.wait(), picture())[1]
    assert embed([server.url(f"/a?{n}") for n in range(4)]).ok.all()


def test_redirects_and_compression_lead_to_the_image(embed, server, picture):
    server.pages = {
        "/a": (301, {"Location": "b"}, b""),
        "/b": (200, {"Content-Encoding": "gzip"}, gzip.compress(picture())),
    }
    assert embed([server.url("/a")]).ok.all()


def test_a_hosts_next_address_is_tried(embed, server, names, picture):
    names["images.test"] = [["127.0.0.2", "127.0.0.1"]]  # the fixture refuses the first
    server.pages["/a"] = picture()
    assert embed([server.url("/a")]).ok.all()


def test_neither_report_nor_cache_nor_log_holds_a_secret(embed, server, picture, tmp_path, caplog):
    caplog.set_level("INFO")
    server.pages["/a"] = picture()
    urls = [
        server.url(path, "ann:secret@images.test") for path in ("/a?secret", "/b?secret#secret")
    ]
    urls += ["http://ann:secret/#?@images.test/c", "ann:secret@images.test/d"]
    report = embed(urls).report
    assert [server.url("/b")] in [entry["examples"] for entry in report["failures"]]
    assert "secret" not in json.dumps(report) + caplog.text
    assert b"secret" not in (tmp_path / "cache" / "vectors.sqlite").read_bytes()
