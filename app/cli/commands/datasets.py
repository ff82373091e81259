"""`recengine datasets`."""

from typing import TYPE_CHECKING, Any

import click

from app.cli import output
from app.cli.exits import CommandError
from app.cli.options import DATASET, YES, Assignment, Assignments, assigned, client_command, confirm

if TYPE_CHECKING:
    from app.cli.client import Client


def sizes(dataset: dict[str, Any]) -> str:
    users, items, interactions = (
        output.counted(dataset[f"{noun}s"], noun) for noun in ("user", "item", "interaction")
    )
    return f"{interactions}, {users} and {items}"


def register_unless_it_exists(client: "Client", dataset: str) -> None:
    """It looks first, since a dataset's own token may not register one."""
    try:
        found = client.ask("GET", "/v1/datasets/{}", dataset)
    except CommandError as error:
        if error.status != 404:
            raise
        client.ask("POST", "/v1/datasets", body={"id": dataset})
        output.note(f"Registered the dataset {dataset}.")
    else:
        output.note(f"Adding to the dataset {dataset}, which has {sizes(found)}.")


def _report_all(datasets: list[dict[str, Any]]) -> None:
    if not datasets:
        output.suggest("There are no datasets. Make one from a file", "tune", "FILE")
        return
    output.table(
        ["dataset", ">users", ">items", ">interactions", "=active model"],
        ([d["id"], d["users"], d["items"], d["interactions"], d["activeModel"]] for d in datasets),
    )


def _report(dataset: dict[str, Any]) -> None:
    first = {
        name: dataset[name] for name in ("id", "users", "items", "interactions", "activeModel")
    }
    output.facts({name: None if fact == {} else fact for name, fact in (first | dataset).items()})


def report_deletion(answer: dict[str, Any]) -> None:
    output.say(f"Deleted {answer['id']}.")


@click.group()
def datasets() -> None:
    """Register, change and delete datasets."""


@datasets.command("list")
@client_command(_report_all)
def list_(client: "Client") -> Any:
    """List the datasets."""
    return client.ask("GET", "/v1/datasets")


@datasets.command()
@DATASET
@client_command(_report)
def show(client: "Client", dataset: str) -> Any:
    """Show a dataset's sizes, properties and settings."""
    return client.ask("GET", "/v1/datasets/{}", dataset)


@datasets.command()
@DATASET
@click.argument("settings", metavar="[SETTING=VALUE]...", type=Assignment(), nargs=-1)
@client_command(_report)
def create(client: "Client", dataset: str, settings: Assignments) -> Any:
    """Register a dataset, and print its tokens."""
    return client.ask("POST", "/v1/datasets", body=assigned(settings) | {"id": dataset})


@datasets.command("set")
@DATASET
@click.argument("settings", metavar="SETTING=VALUE...", type=Assignment(), nargs=-1, required=True)
@client_command(_report)
def set_(client: "Client", dataset: str, settings: Assignments) -> Any:
    """Change settings, as in excludeSeen=false or kindWeights.purchase=5."""
    current = client.ask("GET", "/v1/datasets/{}", dataset)
    named = {name.partition(".")[0] for name, _ in settings}
    changes = assigned(settings, {name: current[name] for name in named & current.keys()})
    return client.ask("PATCH", "/v1/datasets/{}", dataset, body=changes)


@datasets.command()
@DATASET
@click.option(
    "--rotate",
    type=click.Choice(["private", "public"]),
    multiple=True,
    help="Replace this token. The old one stops working at once.",
)
@client_command(output.facts)
def tokens(client: "Client", dataset: str, rotate: tuple[str, ...]) -> Any:
    """Print a dataset's tokens, or replace them."""
    if rotate:
        return client.ask("POST", "/v1/datasets/{}/tokens/rotate", dataset, body={"tokens": rotate})
    return client.ask("GET", "/v1/datasets/{}/tokens", dataset)


@datasets.command()
@DATASET
@YES
@client_command(report_deletion)
def delete(client: "Client", dataset: str, yes: bool) -> Any:
    """Delete a dataset, with its jobs and models."""
    found = client.ask("GET", "/v1/datasets/{}", dataset)
    confirm(f"Delete {dataset} for good, with its {sizes(found)}?", yes)
    return client.ask("DELETE", "/v1/datasets/{}", dataset)
