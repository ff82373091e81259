"""`recengine experiments`."""

from typing import TYPE_CHECKING, Any

import click

from app.cli import output
from app.cli.commands.datasets import report_deletion
from app.cli.options import (
    DATASET,
    YES,
    Assignment,
    Assignments,
    Id,
    assignments,
    client_command,
    confirm,
    fields,
)

if TYPE_CHECKING:
    from app.cli.client import Client

_EXPERIMENT = click.argument("experiment", type=Id())
_ACTIVE = "active"


def _span(interval: list[float] | None, sign: str = "") -> str | None:
    return f"{interval[0]:{sign}.2%} to {interval[1]:{sign}.2%}" if interval else None


def _cells(rate: dict[str, Any]) -> list[Any]:
    value = None if rate["value"] is None else f"{rate['value']:.2%}"
    difference = _span(rate["differenceInterval"], "+")
    return [value, _span(rate["interval"]), difference, difference and rate["verdict"]]


def _report(found: dict[str, Any]) -> None:
    groups = found["groups"]
    facts = {name: found[name] for name in ("id", "status", "scenario")}
    output.facts(facts | {"started": output.local_time(found["startedAt"])})
    output.say()
    names = ["name", "model", "algorithm", "weight", "users", "lists"]
    headers = ["group", "=model", "algorithm", ">weight", ">users", ">lists"]
    output.table(headers, ([group[name] for name in names] for group in groups))
    if not any(group["lists"] for group in groups):
        output.say("No lists yet. An event will count if it carries its list's recommId.")
        return
    for name, title in (("clickRate", "click rate"), ("conversionRate", "conversion rate")):
        output.say()
        output.table(
            ["group", f">{title}", ">95% interval", f">against {groups[0]['name']}", "verdict"],
            ([group["name"], *_cells(group[name])] for group in groups),
        )


def _report_stop(found: dict[str, Any]) -> None:
    _report(found)
    output.say()
    dataset = click.get_current_context().params["dataset"]
    output.say("The active model answers everyone again.")
    output.suggest("To make a group's model live", "models", "promote", dataset, "MODEL")


def _report_all(stored: list[dict[str, Any]]) -> None:
    if not stored:
        output.say("There are no experiments.")
        return
    output.table(
        ["id", "=status", "=started", "groups", ">users"],
        (
            [
                *(one["id"], one["status"], output.local_time(one["startedAt"])),
                [group["name"] for group in one["groups"]],
                sum(group["users"] for group in one["groups"]),
            ]
            for one in stored
        ),
    )


@click.group()
def experiments() -> None:
    """Split users between models, and compare clicks and conversions."""


@experiments.command()
@DATASET
@_EXPERIMENT
@click.argument(
    "groups", type=Assignment(is_text=True), nargs=-1, required=True, metavar="GROUP=MODEL..."
)
@assignments("--weight", "weights", help="A group's weight, such as control=9. By default, 1.")
@click.option("--scenario", help="Only requests that name this scenario take part.")
@click.option("--click-on", multiple=True, metavar="KIND", help="By default, detailView.")
@click.option("--convert-on", multiple=True, metavar="KIND", help="By default, purchase.")
@client_command(_report)
def start(
    client: "Client",
    dataset: str,
    experiment: str,
    groups: Assignments,
    weights: Assignments,
    **options: Any,
) -> Any:
    """Start one. The first group is the control, and a MODEL may be `active`."""
    if len(list(groups)) < 2:
        raise click.UsageError("Give two groups or more, as in: control=active new=MODEL")
    weight_of = dict(weights)
    for name in weight_of.keys() - dict(groups):
        raise click.UsageError(f"--weight names {name!r}, which is not a group.")
    listed = [
        fields(name=name, model=None if model == _ACTIVE else model, weight=weight_of.get(name))
        for name, model in groups
    ]
    body = {"id": experiment, "groups": listed} | fields(**options)
    return client.ask("POST", "/v1/datasets/{}/experiments", dataset, body=body)


@experiments.command("list")
@DATASET
@client_command(_report_all)
def list_(client: "Client", dataset: str) -> Any:
    """List a dataset's experiments, newest first."""
    return client.ask("GET", "/v1/datasets/{}/experiments", dataset)


@experiments.command()
@DATASET
@_EXPERIMENT
@client_command(_report)
def show(client: "Client", dataset: str, experiment: str) -> Any:
    """Show each group's click and conversion rates."""
    return client.ask("GET", "/v1/datasets/{}/experiments/{}", dataset, experiment)


@experiments.command()
@DATASET
@_EXPERIMENT
@client_command(_report_stop)
def stop(client: "Client", dataset: str, experiment: str) -> Any:
    """Let the active model answer everyone again. The results stay."""
    return client.ask("POST", "/v1/datasets/{}/experiments/{}/stop", dataset, experiment)


@experiments.command()
@DATASET
@_EXPERIMENT
@YES
@client_command(report_deletion)
def delete(client: "Client", dataset: str, experiment: str, yes: bool) -> Any:
    """Delete a stopped experiment and its results."""
    confirm(f"Delete the results of {experiment} for good?", yes)
    return client.ask("DELETE", "/v1/datasets/{}/experiments/{}", dataset, experiment)
