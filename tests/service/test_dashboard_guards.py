"""Who gets into the dashboard, and what its pages may load. None of it differs between the modes."""

import base64
import re
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from app.infra.database import Database
from app.infra.settings import Settings
from app.services.sign_ins import SignIns
from app.web.application import PAGES

pytestmark = pytest.mark.parametrize("postgres", ["embedded"], indirect=True)

PIXEL = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")


@pytest.fixture
def visitor(api):
    origin = {"origin": str(api.base_url)}
    with httpx.Client(
        base_url=api.base_url, headers=origin, trust_env=False, verify=False
    ) as client:
        yield client


@pytest.fixture
def member(visitor, deployment):
    assert visitor.post("/ui/sign-in", data={"key": deployment.key}).status_code == 303
    return visitor


@pytest.fixture
def stored(deployment):
    """The sessions as another API process with that key would see them."""
    with closing(Database(Settings(**deployment.settings))) as database:
        yield lambda key: SignIns(database, key.encode())


def routes(shop):
    for route in (route for page in PAGES for route in page.router.routes):
        path = re.sub(r"\{\w+\}", "x", route.path.replace("{dataset}", shop.id))
        yield from ((method, f"/ui{path}") for method in route.methods)


def test_every_page_and_form_needs_a_session(visitor, shop, deployment):
    for method, path in routes(shop):
        answer = visitor.request(
            method, path, headers={"authorization": f"Bearer {deployment.key}"}
        )
        assert answer.headers.get("location", "").startswith("/ui/sign-in"), path


def test_only_the_api_key_signs_in(visitor, shop):
    for key in ("", "wröng", shop.private_token, shop.public_token):
        answer = visitor.post("/ui/sign-in", data={"key": key})
        assert (answer.status_code, dict(answer.cookies)) == (401, {})


def test_the_cookie_hides_the_key_and_stays_from_scripts_other_sites_and_the_api(
    visitor, deployment
):
    def cookie_from(origin):
        browser = {"origin": origin, "sec-fetch-site": "same-origin"}
        answer = visitor.post("/ui/sign-in", data={"key": deployment.key}, headers=browser)
        return answer.headers["set-cookie"].split("; ")

    ticket, *flags = cookie_from("http://shop.test")
    assert deployment.key not in ticket
    assert {"HttpOnly", "SameSite=strict", "Path=/ui"} <= set(flags)
    assert "Secure" in cookie_from("https://shop.test")
    assert visitor.get("/v1/datasets", headers={"cookie": ticket}).status_code == 401


def test_no_key_token_or_altered_ticket_passes_for_a_cookie(member, deployment, shop):
    [(name, ticket)] = member.cookies.items()

    def status(ticket):
        return member.get("/ui", headers={"cookie": f"{name}={ticket}"}).status_code

    assert status(ticket) == 200
    others = deployment.key, shop.private_token, shop.public_token, ticket[:-1], "", "."
    assert {status(other) for other in others} == {303}


def test_signing_out_ends_a_copied_cookie_in_every_process_and_no_other(
    visitor, deployment, stored
):
    other, copied = (
        visitor.post("/ui/sign-in", data={"key": deployment.key}).cookies for _ in range(2)
    )
    [(name, ticket)] = copied.items()
    assert stored(deployment.key).is_open(ticket)
    visitor.post("/ui/sign-out")
    assert not visitor.cookies
    assert visitor.get("/ui", headers={"cookie": f"{name}={ticket}"}).status_code == 303
    assert not stored(deployment.key).is_open(ticket)
    assert visitor.get("/ui", headers={"cookie": f"{name}={other[name]}"}).status_code == 200


def test_a_session_ends_with_its_time_and_with_the_key(stored):
    stored("key").begin("fresh", 3600)
    stored("key").begin("old", -1)
    assert stored("key").is_open("fresh")
    assert not stored("key").is_open("old")
    assert not stored("new key").is_open("fresh")


@pytest.mark.parametrize(
    "sender",
    [
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"origin": ""},
    ],
    ids=str,
)
def test_no_form_is_taken_from_another_site(member, shop, deployment, sender):
    forms = [path for method, path in routes(shop) if method == "POST"]
    values = {"key": deployment.key, "confirmation": shop.id}
    for path in (*forms, "/ui/sign-in", "/ui/sign-out"):
        assert member.post(path, data=values, headers=sender).status_code == 403, path
    assert shop.describe()["id"] == shop.id


def test_signing_in_leads_back_to_the_page_asked_for_but_never_to_another_site(visitor, deployment):
    def destination(address):
        return visitor.post(address, data={"key": deployment.key}).headers["location"]

    wanted = "/ui/datasets/shop/playground?subject=a%2Fb"
    assert destination(visitor.get(wanted).headers["location"]) == wanted
    for elsewhere in ("//shop.test/ui/", "https://shop.test/ui/", "/%5Cshop.test"):
        assert destination(f"/ui/sign-in?next={elsewhere}") == "/ui"


def test_pages_and_errors_may_load_only_from_the_service_and_are_not_kept(member):
    for path, status in (("/ui", 200), ("/ui/datasets/<b>", 404), ("/ui?page=0", 400)):
        answer = member.get(path)
        policy = answer.headers["content-security-policy"]
        assert {rule.split(" ", 1)[1] for rule in policy.split("; ")} == {"'self'", "'none'"}
        assert "frame-ancestors 'none'" in policy
        assert (answer.status_code, answer.headers["cache-control"]) == (status, "no-store")
        assert "<b>" not in answer.text


class Pictures(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"<svg><script>1</script></svg>" if "drawing" in self.path else PIXEL)

    def log_message(self, *arguments):
        pass


def test_pictures_come_through_the_address_guard_and_are_only_ever_pictures(member, shop):
    shop.call("PUT", "/items/properties/photo", type="image")

    def shown(url):
        shop.call("POST", "/items/tea", {"photo": url, "!cascadeCreate": True})
        return member.get(f"/ui/datasets/{shop.id}/picture?item=tea").content

    with ThreadingHTTPServer(("127.0.0.1", 0), Pictures) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            blank = shown(None)
            assert shown(f"http://127.0.0.1:{server.server_port}/tea.gif") == PIXEL
            assert shown(f"http://127.0.0.1:{server.server_port}/drawing.gif") == blank
            # The same server, by a name that RECENGINE_IMAGE_HOSTS does not list.
            assert shown(f"http://localhost:{server.server_port}/private.gif") == blank
        finally:
            server.shutdown()
    assert server.asked == ["/tea.gif", "/drawing.gif"]
