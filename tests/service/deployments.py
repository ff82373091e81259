"""Real servers on loopback, started the way that users start them."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

import httpx
import psutil
import psycopg2
import redis

COMMAND = str(Path(sys.executable).with_name("recengine"))
ROOT = Path(__file__).parents[2]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(check, seconds=90):
    """The first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def clean_environment(**settings):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("RECENGINE_")}
    settings = {"automatic_jobs": False} | settings  # or a slow test would meet a model or a job
    named = {f"RECENGINE_{name.upper()}": str(value) for name, value in settings.items()}
    return kept | named | {"PYTHONPATH": str(ROOT)}


def find_program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return shutil.which(name) or (str(debian[-1]) if debian else None)


class Postgres:
    """Tests turn `fsync` off, since none cuts the power. Benchmarks must pay for it."""

    def __init__(self, fsync="on"):
        self._fsync = fsync
        self.folder, self.port = Path(tempfile.mkdtemp()), free_port()
        # PostgreSQL refuses to run as root.
        self._as = {"user": "nobody"} if os.geteuid() == 0 else {}
        if self._as:
            shutil.chown(self.folder, "nobody")
        self._run("initdb", "-D", ".", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()

    def _run(self, program, *arguments):
        command = [find_program(program), *arguments]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self._as)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync={self._fsync}"
        self._run("pg_ctl", "start", "-D", ".", "-l", "log", "-o", options)

    def stop(self, mode="fast"):
        self._run("pg_ctl", "stop", "-D", ".", "-m", mode)

    def close(self):
        self.stop("immediate")
        shutil.rmtree(self.folder)

    def new_database(self):
        name, server = f"test_{uuid.uuid4().hex}", f"postgresql://test@127.0.0.1:{self.port}"
        with closing(psycopg2.connect(f"{server}/postgres")) as connection:
            connection.autocommit = True
            connection.cursor().execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"


class Redis:
    def __init__(self):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.start()

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self._process = subprocess.Popen(["redis-server", *options], stdout=subprocess.DEVNULL)
        eventually(self._answers)

    def _answers(self):
        with suppress(redis.ConnectionError), redis.Redis.from_url(self.url) as client:
            return client.ping()

    def stop(self):
        self._process.kill()
        self._process.wait()


class Api(httpx.Client):
    """`ok` asserts that a call succeeded, and gives its JSON."""

    def ok(self, method, path, **options):
        response = self.request(method, path, **options)
        assert response.is_success, response.text
        return response.json()

    def refused(self, status, method, path, **options):
        """The message of an error, which must have this status and the usual shape."""
        response = self.request(method, path, **options)
        assert response.status_code == status, response.text
        body = response.json()
        assert (sorted(body), body["statusCode"]) == (["error", "message", "statusCode"], status)
        return body["message"]


class Deployment:
    """With `postgres`, it runs on PostgreSQL, Redis and an RQ worker; otherwise it is embedded."""

    def __init__(self, folder, postgres=None, has_worker=True, **settings):
        self.key, self.folder, self.postgres = uuid.uuid4().hex, folder, postgres
        self.redis = Redis() if postgres and has_worker else None
        settings = {"data_dir": folder / "data", "api_key": self.key} | settings
        if postgres:
            settings["database_url"] = postgres.new_database()
        if self.redis or not has_worker:  # with a Redis URL, the API runs no jobs
            settings["redis_url"] = (
                self.redis.url if self.redis else f"redis://127.0.0.1:{free_port()}"
            )
        self.settings, self.environment = settings, clean_environment(**settings)
        self.log = folder / "log"
        self.processes = []

    def start(self):
        self.port = free_port()
        if self.redis:
            self.start_worker()
        self.api = self.start_api(self.port)
        return self

    def spawn(self, *arguments, core=None):
        command = [*([] if core is None else ["taskset", "-c", core]), COMMAND, *arguments]
        with self.log.open("ab") as log:
            options = {"env": self.environment, "cwd": self.folder, "stdout": log, "stderr": log}
            self.processes.append(subprocess.Popen(list(map(str, command)), **options))
        return self.processes[-1]

    def start_worker(self, core=None):
        return self.spawn("worker", core=core)

    def start_api(self, port, *options, verify=None):
        """Another API process on the same data. With `verify`, an SSL context, it speaks HTTPS."""
        server = self.spawn("serve", "--port", port, *options)
        api = Api(
            base_url=f"{'https' if verify else 'http'}://127.0.0.1:{port}",
            headers={"authorization": f"Bearer {self.key}"},
            verify=verify or False,
            timeout=300,
            trust_env=False,
        )

        def is_ready():
            assert server.poll() is None, self.log.read_text()
            with suppress(httpx.TransportError):
                return api.get("/ready").is_success

        eventually(is_ready)
        return api

    def descendants(self, marker):
        """This deployment's processes whose command line holds the marker."""
        found = []
        for started in self.processes:
            with suppress(psutil.NoSuchProcess):
                parent = psutil.Process(started.pid)
                for process in (parent, *parent.children(recursive=True)):
                    with suppress(psutil.NoSuchProcess):
                        found += [process] if marker in " ".join(process.cmdline()) + "\n" else []
        return found

    def stop(self):
        for process in self.processes:
            process.terminate()
        for process in self.processes:
            process.wait(60)
        self.processes = []

    def close(self):
        self.stop()
        if self.redis:
            self.redis.stop()
