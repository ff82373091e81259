"""`recengine serve`: uvicorn, and beside it the embedded worker if there is no Redis."""

import atexit
import logging
import os
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import uvicorn

from app.infra.logs import configure_logging
from app.infra.schema import migrate
from app.infra.settings import Settings
from app.services.service import Service
from recengine.errors import InvalidInputError

logger = logging.getLogger(__name__)

_SECONDS_BEFORE_RESTART = 1


def serve(
    host: str, port: int, processes: int, tls_cert: Path | None, tls_key: Path | None
) -> None:
    configure_logging()
    settings = Settings.from_environment()
    settings.resolve_api_key()
    _check_address(host, port)
    if tls_cert:
        _check_certificate(tls_cert, tls_key)
    database = Service(settings).database
    migrate(database)
    database.close()
    logger.info("Serving on %s://%s:%d", "https" if tls_cert else "http", host, port)
    if not settings.api_key:
        logger.info("'recengine key' prints the API key, which is kept in %s", settings.data_dir)
    # Uvicorn raises the signal again once it has stopped, which must still run the clean-up below.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    atexit.register(logger.info, "Stopped")
    with (
        nullcontext() if settings.redis_url else _embedded_worker(),
        nullcontext() if processes == 1 else _shared_figures(),
    ):
        uvicorn.run(
            "app.api.application:create_app",
            factory=True,
            host=host,
            port=port,
            workers=processes,
            ssl_certfile=tls_cert,
            ssl_keyfile=tls_key,
            access_log=False,  # queries hold signatures and users' ids
            log_config=None,
            log_level="warning",
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_keep_alive=75,
            timeout_lame_duck=settings.drain_seconds,
            timeout_graceful_shutdown=settings.stop_seconds,
            timeout_worker_healthcheck=60,
        )


def _check_address(host: str, port: int) -> None:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise InvalidInputError(
            f"Cannot listen on {host}:{port}; change --host or --port. {error}"
        ) from None


def _check_certificate(certificate: Path, key: Path | None) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key)
    except ssl.SSLError:
        raise InvalidInputError(
            "--tls-cert and --tls-key must be PEM files that belong together."
        ) from None


@contextmanager
def _shared_figures() -> Iterator[None]:
    """The API processes inherit the variable, which Prometheus's client reads on import."""
    with tempfile.TemporaryDirectory(prefix="recengine-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        yield


@contextmanager
def _embedded_worker() -> Iterator[None]:
    """It stops when its standard input closes, so it never outlives this process."""
    stopping, environment = threading.Event(), dict(os.environ)

    def keep_running() -> None:
        while not stopping.is_set():
            command = [sys.executable, "-P", "-m", "workers"]
            with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as worker:
                while not stopping.wait(_SECONDS_BEFORE_RESTART) and worker.poll() is None:
                    pass
            if not stopping.wait(_SECONDS_BEFORE_RESTART):
                logger.warning("The job runner stopped, and is being started again")

    keeper = threading.Thread(target=keep_running)
    keeper.start()
    try:
        yield
    finally:
        stopping.set()
        keeper.join()
