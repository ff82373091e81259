"""Every service test runs in both modes. Only CI insists on having the servers for the second."""

import os
import socket

import pytest
from deployments import Deployment, Postgres, find_program, free_port
from shops import Shop, two_tastes


def require(*programs):
    missing = [name for name in programs if not find_program(name)]
    if missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {', '.join(missing)}")


@pytest.fixture(scope="session")
def require_programs():
    return require


@pytest.fixture(scope="session", params=["embedded", "rq"])
def postgres(request):
    """None in the embedded mode."""
    if request.param == "embedded":
        yield None
        return
    require("initdb", "redis-server")
    server = Postgres(fsync="off")
    yield server
    server.close()


@pytest.fixture(scope="session")
def deployment(postgres, tmp_path_factory):
    shared = Deployment(tmp_path_factory.mktemp("service"), postgres, image_hosts="127.0.0.1")
    try:
        yield shared.start()
    finally:
        shared.close()
    assert "Traceback" not in shared.log.read_text(), shared.log.read_text()[-5000:]


@pytest.fixture
def own_deployment(postgres, tmp_path):
    """Makes a deployment that the test may break."""
    made = []

    def make(**settings):
        made.append(Deployment(tmp_path, postgres, **settings))
        return made[-1]

    yield make
    for deployment in made:
        deployment.close()


@pytest.fixture(scope="session")
def api(deployment):
    return deployment.api


@pytest.fixture(scope="session")
def other_api(deployment):
    """A second API process on the same data."""
    return deployment.start_api(free_port())


@pytest.fixture(scope="session")
def closed_port():
    """A port of loopback that refuses connections, and that nobody else can take."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def shop(api):
    return Shop(api)


@pytest.fixture
def trained(shop):
    """Two groups of users with disjoint tastes, and an active ALS model."""
    shop.upload(two_tastes())
    shop.train()
    return shop
