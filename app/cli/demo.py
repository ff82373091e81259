"""`recengine demo`: the whole path, from files to recommendations, through the HTTP API."""

import csv
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from typing import Any

import click

from app.cli import demo_shop
from app.cli.client import Client
from app.cli.commands.datasets import register_unless_it_exists
from app.cli.exits import CommandError, raise_for_job
from app.cli.following import see_through

_DATASET = "demo-shop"
_HOST, _USUAL_PORT = "127.0.0.1", 8000
_PLAN = {
    # Each further family would load torch or compile kernels, on a run that is often the first.
    "algorithms": ["als", "rp3beta", "blend"],
    "budget": {"trials": 10},
    "seed": 0,
    "promote": "always",
}


def run_demo(then_exit: bool) -> None:
    """This process imports nothing of the service, which would delay its start by seconds."""
    port = _free_port()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    command = [sys.executable, "-P", "-m", "app.cli", "serve", "--port", str(port)]
    url = os.environ["RECENGINE_URL"] = f"http://{_HOST}:{port}"
    quiet = {"RECENGINE_LOG_LEVEL": "warning"} | os.environ  # or logs would bury the lists
    with subprocess.Popen(command, env=quiet) as server:
        try:
            _wait_until_ready(url, server)
            with closing(Client.from_environment()) as client:  # the service has made its key
                _show(client)
            _invite(url, port)
            if not then_exit:
                click.echo("Still serving. Press Ctrl+C to stop.")
                with suppress(KeyboardInterrupt):
                    server.wait()
        finally:
            server.terminate()
            server.wait()


def _free_port() -> int:
    with suppress(OSError), socket.create_server((_HOST, _USUAL_PORT)):
        return _USUAL_PORT
    with socket.create_server((_HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def _wait_until_ready(url: str, server: subprocess.Popen[bytes]) -> None:
    with closing(Client(url, key="none-needed")) as stranger:
        while server.poll() is None:
            with suppress(CommandError):
                stranger.ask("GET", "/ready")
                return
            time.sleep(0.05)
    raise CommandError("The service did not start; its reason is above.")


def _result_of(client: Client, route: str, **request: Any) -> Any:
    job = see_through(client, client.ask("POST", route, _DATASET, **request))
    raise_for_job(job)
    return job["result"]


def _show(client: Client) -> None:
    events, catalogue = demo_shop.generate(customers=1500)
    register_unless_it_exists(client, _DATASET)
    _result_of(client, "/v1/datasets/{}/imports", query={"kind": "items"}, content=catalogue)
    imported = _result_of(client, "/v1/datasets/{}/imports", content=events)
    click.echo(
        "Imported {interactions:,} events of {users:,} users on {items} items.".format(**imported)
    )

    tuned = _result_of(client, "/v1/datasets/{}/tuning-jobs", body=_PLAN)
    model, popularity = (tuned["test"][name][tuned["metric"]] for name in ("model", "popularity"))
    click.echo(
        f"Tuned {tuned['algorithm']} in {tuned['trials']} trials. On held-out events its "
        f"{tuned['metric']} is {model:.3f}, against {popularity:.3f} for popularity."
    )
    rows = list(csv.reader(events.decode().splitlines()))
    for user in ("user-1", "user-2", "user-3"):
        answer = client.ask(
            "GET", "/{}/recomms/users/{}/items/", _DATASET, user, query={"count": 4}
        )
        seen = list(dict.fromkeys(item for owner, item, *_ in rows if owner == user))
        click.echo(f"\n{user} looked at: {', '.join(seen[:4])}")
        click.echo(f"     recommended: {', '.join(item['id'] for item in answer['recomms'])}")


def _invite(url: str, port: int) -> None:
    program = shlex.quote(sys.argv[0])
    setting = "" if port == _USUAL_PORT else f"RECENGINE_URL={url} "
    click.echo(f"\nThe dashboard is at {url}/ui. Sign in with the key from: {program} key")
    click.echo(f"Browse the API at {url}/docs, or ask for yourself:\n")
    click.echo(f"  {setting}{program} recommend {_DATASET} user-1")
    click.echo(f'  curl -H "Authorization: Bearer $({program} key)" \\')
    click.echo(f"    '{url}/{_DATASET}/recomms/users/user-1/items/?count=5'\n")
