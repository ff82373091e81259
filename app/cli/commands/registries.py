"""`recengine algorithms` and `recengine strategies`."""

from typing import TYPE_CHECKING, Any

import click

from app.cli import output
from app.cli.options import client_command

if TYPE_CHECKING:
    from app.cli.client import Client

_NAME = click.argument("name", required=False)


def _all_or_one(entries: list[dict[str, Any]], name: str | None) -> Any:
    by_name = {entry["name"]: entry for entry in entries}
    return entries if name is None else by_name[click.Choice(by_name).convert(name, None, None)]


def _searched(range_: dict[str, Any] | None) -> Any:
    if range_ is None or "values" in range_:
        return range_ and range_["values"]
    return f"{output.shown(range_['low'])} to {output.shown(range_['high'])}"


def _report(answer: Any) -> None:
    if isinstance(answer, list):
        output.table(["=name", "summary"], ([entry["name"], entry["summary"]] for entry in answer))
        return
    output.say(answer["summary"])
    if answer.get("needs"):
        output.say(f"It needs {output.shown(answer['needs'])}.")
    rows = [
        [
            name,
            field["default"],
            *([_searched(answer["space"].get(name))] if "space" in answer else []),
            " ".join(field.get("description", "").split()),
        ]
        for name, field in (answer.get("params") or answer.get("options") or {}).items()
    ]
    if rows:
        output.say()
        searched = ["searched"] if "space" in answer else []
        output.table(["=name", "default", *searched, "meaning"], rows)


@click.command()
@_NAME
@client_command(_report)
def algorithms(client: "Client", name: str | None) -> Any:
    """List the algorithms, or one's parameters."""
    return _all_or_one(client.ask("GET", "/v1/algorithms"), name)


@click.command()
@_NAME
@client_command(_report)
def strategies(client: "Client", name: str | None) -> Any:
    """List the search strategies, or one's options."""
    return _all_or_one(client.ask("GET", "/v1/strategies"), name)
