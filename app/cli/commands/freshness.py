"""`recengine freshness`."""

from typing import TYPE_CHECKING, Any

import click

from app.cli import output
from app.cli.options import DATASET, Assignment, Assignments, assigned, client_command

if TYPE_CHECKING:
    from app.cli.client import Client

_KINDS = ("retrain", "retune")


def _report(found: dict[str, Any]) -> None:
    output.facts({name: value for name, value in found.items() if name not in _KINDS})
    output.say()
    output.table(
        ["=", "=due", ">new events", ">threshold", "why"],
        (
            [kind, own["dueAt"] and output.local_time(own["dueAt"])]
            + [own[name] for name in ("newEvents", "afterEvents", "reason")]
            for kind in _KINDS
            for own in [found[kind]]
        ),
    )


@click.group()
def freshness() -> None:
    """Retrain and retune on a schedule, or after new events."""


@freshness.command()
@DATASET
@client_command(_report)
def show(client: "Client", dataset: str) -> Any:
    """Show the settings, and what is due next."""
    return client.ask("GET", "/v1/datasets/{}/freshness", dataset)


@freshness.command("set")
@DATASET
@click.argument("settings", type=Assignment(), nargs=-1, required=True, metavar="NAME=VALUE...")
@client_command(_report)
def set_(client: "Client", dataset: str, settings: Assignments) -> Any:
    """Change settings, such as retrainEveryHours=6 or keepRecipe=false."""
    return client.ask("PATCH", "/v1/datasets/{}/freshness", dataset, body=assigned(settings))
