"""`recengine webhook`."""

from typing import TYPE_CHECKING, Any

import click

from app.cli import output
from app.cli.options import DATASET, client_command

if TYPE_CHECKING:
    from app.cli.client import Client


def _report(found: dict[str, Any]) -> None:
    output.facts({name: found[name] for name in ("url", "secret")})
    if found["deliveries"]:
        output.say()
        output.table(
            ["=job", "=ended", "=status", ">attempts", "error"],
            (
                [one["job"], output.local_time(one["createdAt"])]
                + [one[name] for name in ("status", "attempts", "error")]
                for one in found["deliveries"]
            ),
        )


@click.group()
def webhook() -> None:
    """Get a signed message whenever a job ends."""


@webhook.command("set")
@DATASET
@click.argument("url")
@click.option("--rotate-secret", is_flag=True, help="Replace the secret that signs the messages.")
@client_command(_report)
def set_(client: "Client", dataset: str, url: str, rotate_secret: bool) -> Any:
    """Set the URL, and print the secret."""
    body = {"url": url, "rotateSecret": rotate_secret}
    return client.ask("PUT", "/v1/datasets/{}/webhook", dataset, body=body)


@webhook.command()
@DATASET
@client_command(_report)
def show(client: "Client", dataset: str) -> Any:
    """Show the URL, the secret and the latest deliveries."""
    return client.ask("GET", "/v1/datasets/{}/webhook", dataset)


@webhook.command()
@DATASET
@client_command(lambda _: output.say("The webhook has been deleted."))
def delete(client: "Client", dataset: str) -> Any:
    """Stop sending messages."""
    return client.ask("DELETE", "/v1/datasets/{}/webhook", dataset)
