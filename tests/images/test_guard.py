import ssl

import pytest
import trustme

from app.infra.images import addresses
from app.infra.images.addresses import is_public

PRIVATE = {"a private address whose host is not allowed": 1}


@pytest.mark.parametrize(
    "address",
    [
        *["0.0.0.0", "10.1.2.3", "100.64.0.1", "127.0.0.2", "169.254.0.1", "172.16.0.1"],
        *["192.0.0.100", "192.168.1.1", "198.18.0.1", "224.0.1.1", "255.255.255.255"],
        *["::", "::1", "fe80::1%1", "fec0::1", "fd00::1", "ff0e::1", "2001::1", "64:ff9b:1::1"],
        *[
            "::ffff:10.1.2.3",
            "::ffff:100.64.0.1",
            "::10.1.2.3",
            "64:ff9b::a01:203",
            "2002:a01:203::",
        ],
    ],
)
def test_addresses_off_the_internet_are_not_public(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["11.1.2.3", "2a00::1", "::ffff:11.1.2.3", "64:ff9b::b01:203"])
def test_ordinary_addresses_are_public(address):
    assert is_public(address)


@pytest.mark.parametrize(
    ("host", "answer"),
    [
        ("inner.test", "127.0.0.1"),
        ("inner.test", "::ffff:127.0.0.1"),
        ("127.0.0.1", "127.0.0.1"),
        ("2130706433", "127.0.0.1"),
        ("images.test.inner.test", "127.0.0.1"),
        ("images.test@inner.test", "127.0.0.1"),
    ],
)
def test_a_private_address_is_never_connected_to(
    embed, server, names, connections, reasons, host, answer
):
    names[host.rpartition("@")[2]] = [[answer]]
    assert reasons(embed([server.url("/a", host)])) == PRIVATE
    assert connections == []


def test_a_redirect_is_checked_like_the_first_url(embed, server, names, connections, reasons):
    names["inner.test"] = [["127.0.0.1"]]
    server.pages["/a"] = (302, {"Location": server.url("/b", "inner.test")}, b"")
    assert reasons(embed([server.url("/a")])) == PRIVATE
    assert len(connections) == len(server.requests) == 1


@pytest.fixture
def server_is_public(monkeypatch):
    monkeypatch.setattr(addresses, "is_public", lambda address: address == "127.0.0.1")


@pytest.mark.usefixtures("server_is_public")
def test_a_second_dns_answer_is_not_used_unchecked(
    embed, server, names, connections, picture, reasons
):
    names["images.test"] = [["127.0.0.1"], ["::ffff:127.0.0.1"]]
    server.pages["/a"] = picture()
    assert embed([server.url("/a")], allowed=[]).ok.all()
    assert reasons(embed([server.url("/b")], allowed=[])) == PRIVATE
    assert connections == [server.server_address]


@pytest.mark.usefixtures("server_is_public")
def test_one_private_address_among_public_ones_refuses_the_host(
    embed, server, names, connections, reasons
):
    names["images.test"] = [["127.0.0.1", "::ffff:127.0.0.1"]]
    assert reasons(embed([server.url("/a")], allowed=[])) == PRIVATE
    assert connections == []


@pytest.mark.parametrize(
    ("entry", "is_allowed"),
    [("Images.Test", True), ("images.test:{}", True), ("images.test:1", False), ("test", False)],
)
def test_a_host_is_allowed_by_its_name_and_perhaps_port(embed, server, picture, entry, is_allowed):
    server.pages["/a"] = picture()
    assert embed([server.url("/a")], allowed=[entry.format(server.server_port)]).ok[0] == is_allowed


def test_only_http_and_https_are_fetched(embed, server, connections, reasons, tmp_path, picture):
    (tmp_path / "a.png").write_bytes(picture())
    file = (tmp_path / "a.png").as_uri()
    server.pages["/a"] = (302, {"Location": file}, b"")
    urls = [
        file,
        server.url("/a", scheme="ftp"),
        server.url("/a"),
        "",
        "a.png",
        "http://",
        "http://[x]",
    ]
    urls += ["http://images.test:99999/", "http://images.test:x/", "http://a/\0"]
    assert reasons(embed(urls)) == {"not an http or https URL": len(urls)}
    assert len(connections) == 1


def test_proxies_in_the_environment_are_not_used(embed, server, picture, monkeypatch):
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.delenv("NO_PROXY", raising=False)
    monkeypatch.setenv("http_proxy", server.url("", "127.0.0.1"))
    server.pages["/a"] = picture()
    embed([server.url("/a")])
    [(target, headers)] = server.requests
    assert (target, headers["Host"]) == ("/a", f"images.test:{server.server_port}")


def test_a_login_goes_only_to_the_host_that_it_is_for(embed, server, names, picture):
    names["other.test"] = [["127.0.0.1"]]
    server.pages = {"/a": (302, {"Location": server.url("/b", "other.test")}, b""), "/b": picture()}
    assert embed([server.url("/a", "ann:pw@images.test")], ["images.test", "other.test"]).ok.all()
    assert [headers["Authorization"] for _, headers in server.requests] == ["Basic YW5uOnB3", None]


def test_a_certificate_must_name_the_host(embed, server, names, picture, monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("images.test").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    accept = server.get_request

    def accept_with_tls():
        connection, address = accept()
        return tls.wrap_socket(connection, server_side=True), address

    server.get_request, server.pages["/a"] = accept_with_tls, picture()
    names["other.test"] = [["127.0.0.1"]]
    hosts = ["images.test", "other.test"]
    urls = [server.url("/a", host, "https") for host in hosts]
    assert embed(urls, hosts, connections=1).ok.tolist() == [True, False]
