"""`recengine demo`: the whole path, from files to recommendations, through the HTTP API."""

import csv
import shlex
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

import click
import httpx

from app.cli import demo_shop
from app.infra.settings import Settings

_DATASET = "demo-shop"
_HOST, _USUAL_PORT = "127.0.0.1", 8000


def run_demo(then_exit: bool) -> None:
    key, port = Settings.from_environment().resolve_api_key(), _free_port()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    command = [sys.executable, "-P", "-m", "app.cli", "serve", "--port", str(port)]
    headers, url = {"authorization": f"Bearer {key}"}, f"http://{_HOST}:{port}"
    with (
        subprocess.Popen(command) as server,
        httpx.Client(base_url=url, headers=headers, timeout=None, trust_env=False) as client,
    ):
        try:
            _wait_until_ready(client, server)
            _show(client)
            click.echo(f"\nBrowse the API at {url}/docs, or ask for yourself:\n")
            click.echo(f'  curl -H "Authorization: Bearer $({shlex.quote(sys.argv[0])} key)" \\')
            click.echo(f"    '{url}/{_DATASET}/recomms/users/user-1/items/?count=5'\n")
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


def _wait_until_ready(client: httpx.Client, server: subprocess.Popen[bytes]) -> None:
    while server.poll() is None:
        with suppress(httpx.TransportError):
            if client.get("/ready").is_success:
                return
        time.sleep(0.05)
    raise click.ClickException("The service did not start; its reason is above.")


def _checked(response: httpx.Response) -> Any:
    answer = response.json()
    if response.is_error or answer.get("status", "succeeded") != "succeeded":
        raise click.ClickException(
            answer.get("message") or answer["error"] or "The job did not finish."
        )
    return answer


def _show(client: httpx.Client) -> None:
    events, catalogue = demo_shop.generate(customers=1500)
    base = f"/v1/datasets/{_DATASET}"
    if client.get(base).status_code == 404:
        _checked(client.post("/v1/datasets", json={"id": _DATASET}))
    _checked(client.post(f"{base}/imports?kind=items&wait=600", content=catalogue))
    imported = _checked(client.post(f"{base}/imports?wait=600", content=events))["result"]
    click.echo(
        "Imported {interactions:,} events of {users:,} users on {items} items.".format(**imported)
    )

    plan = {"budget": {"trials": 10}, "seed": 0}
    tuned = _checked(client.post(f"{base}/tuning-jobs?wait=600", json=plan))["result"]
    _checked(client.post(f"{base}/models/{tuned['modelId']}/promote"))
    model, popularity = (tuned["test"][name][tuned["metric"]] for name in ("model", "popularity"))
    click.echo(
        f"Tuned {tuned['algorithm']} in {tuned['trials']} trials. On held-out events its "
        f"{tuned['metric']} is {model:.3f}, against {popularity:.3f} for popularity."
    )
    rows = list(csv.reader(events.decode().splitlines()))
    for user in ("user-1", "user-2", "user-3"):
        answer = _checked(client.get(f"/{_DATASET}/recomms/users/{user}/items/?count=4"))
        seen = list(dict.fromkeys(item for owner, item, *_ in rows if owner == user))
        click.echo(f"\n{user} looked at: {', '.join(seen[:4])}")
        click.echo(f"     recommended: {', '.join(item['id'] for item in answer['recomms'])}")
