"""Asking a model: `recengine recommend`, `similar`, `explain` and `predict`."""

from typing import TYPE_CHECKING, Any

import click

from app.cli import output
from app.cli.options import (
    ANY_ID,
    DATASET,
    Assignments,
    Id,
    assigned,
    assignments,
    client_command,
    fields,
    together,
)

if TYPE_CHECKING:
    from app.cli.client import Client

_TITLES = ("title", "name", "description")

_USER = click.argument("user", type=ANY_ID)
_ITEM = click.argument("item", type=ANY_ID)
_MODEL = click.option("--model", type=Id(), help="A stored model, instead of the active one.")
RULES = together(
    click.option("--filter", metavar="REQL", help="What a result must satisfy."),
    click.option("--booster", metavar="REQL", help="Multiplies each score."),
    click.option("--logic", metavar="NAME", help="Such as recombee:popular."),
    _MODEL,
)
_LIST_OPTIONS = together(
    click.option("--count", type=click.IntRange(1), metavar="N", default=10, show_default=True),
    RULES,
    click.option("--scenario", metavar="ID", help="Add this scenario's rules."),
    assignments("--set", "changes", help="Any other option, as in excludeSeen=false."),
)
_SHOW = click.option(
    "--show", metavar="PROPERTY", multiple=True, help="Print this property. By default, a title."
)


def _ask_for_list(
    client: "Client",
    route: str,
    *ids: str,
    show: tuple[str, ...],
    changes: Assignments,
    **options: Any,
) -> Any:
    asked = fields(return_scores=True, return_properties=True, included_properties=show, **options)
    return client.ask("POST", route, *ids, body=assigned(changes, asked))


def _title_among(properties: list[str]) -> list[str]:
    return [name for word in _TITLES for name in properties if name.lower().endswith(word)][:1]


def _report_list(answer: dict[str, Any]) -> None:
    if not (results := answer["recomms"]):
        output.say("Nothing is left to recommend.")
        return
    properties = list(results[0].get("values", ()))
    if not click.get_current_context().params["show"]:
        properties = _title_among(properties)
    output.table(
        [">rank", "id", *(f" {name}" for name in properties), ">score", "=source"],
        (
            [
                rank,
                result["id"],
                *(result["values"][name] for name in properties),
                output.figure(result.get("score")),
                result.get("source"),
            ]
            for rank, result in enumerate(results, 1)
        ),
    )


@click.command()
@DATASET
@_USER
@_LIST_OPTIONS
@_SHOW
@client_command(_report_list)
def recommend(client: "Client", dataset: str, user: str, **options: Any) -> Any:
    """Print recommendations for a user."""
    return _ask_for_list(client, "/{}/recomms/users/{}/items/", dataset, user, **options)


@click.command()
@DATASET
@_ITEM
@_LIST_OPTIONS
@_SHOW
@client_command(_report_list)
def similar(client: "Client", dataset: str, item: str, **options: Any) -> Any:
    """Print the items that go with an item."""
    return _ask_for_list(client, "/{}/recomms/items/{}/items/", dataset, item, **options)


def _report_explanation(answer: dict[str, Any]) -> None:
    output.say(f"{answer['verdict'].capitalize()}. {answer['message']}")
    if causes := answer.get("because"):
        output.table(
            ["because of", ">contribution", "events"],
            ([c["itemId"], c["contribution"], [e["kind"] for e in c["events"]]] for c in causes),
        )


@click.command()
@DATASET
@_USER
@_ITEM
@_LIST_OPTIONS
@client_command(_report_explanation)
def explain(
    client: "Client", dataset: str, user: str, item: str, changes: Assignments, **options: Any
) -> Any:
    """Say why an item is in a user's list, or why not."""
    route, body = "/{}/recomms/users/{}/items/{}/explanation/", assigned(changes, fields(**options))
    return client.ask("POST", route, dataset, user, item, body=body)


def _report_ratings(answer: dict[str, Any]) -> None:
    output.table(["item", ">rating"], ([p["itemId"], p["rating"]] for p in answer["predictions"]))


@click.command()
@DATASET
@_USER
@click.argument("items", type=ANY_ID, nargs=-1, required=True)
@_MODEL
@client_command(_report_ratings)
def predict(
    client: "Client", dataset: str, user: str, items: tuple[str, ...], model: str | None
) -> Any:
    """Predict a user's ratings of items, with a rating model."""
    body = fields(pairs=[{"userId": user, "itemId": item} for item in items], model=model)
    return client.ask("POST", "/v1/datasets/{}/predictions", dataset, body=body)
