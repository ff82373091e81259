"""`recengine tune` and `recengine train`."""

import json
import re
import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from app.cli import output, transfers
from app.cli.commands.datasets import register_unless_it_exists
from app.cli.commands.imports import COLUMN_OPTIONS, EVENT_OPTIONS, FILE_OPTIONS, submit_file
from app.cli.exits import raise_for_job
from app.cli.following import see_through
from app.cli.options import (
    DATASET,
    DETACH,
    Assignment,
    Assignments,
    Id,
    assigned,
    assignments,
    camel,
    client_command,
    fields,
    together,
)
from app.cli.reports import jobs as job_reports

if TYPE_CHECKING:
    from app.cli.client import Client

_LONGEST_DATASET_ID = 64
_FIELDS_OF_OPTIONS = {
    "algorithms": "algorithms",
    "strategy": "strategy",
    "seconds": "budget.seconds",
    "trials": "budget.trials",
    "metric": "metric",
    "split": "split.method",
    "seed": "seed",
    "promote": "promote",
    "fail_below": "floor",
}

_JOB_OPTIONS = together(
    click.option(
        "--fail-below",
        type=float,
        metavar="X",
        help="Keep the model from going live, and exit with 4, if its test figure is worse.",
    ),
    click.option(
        "--promote",
        type=click.Choice(["if-not-worse", "if-first", "always", "never"]),
        help="When it goes live. By default if-not-worse for tune, and if-first for train.",
    ),
    click.option("--metric", help="Such as ndcg@10, recall@20 or rmse."),
    click.option("--split", metavar="METHOD", help="What to hold out, such as time or users."),
    click.option("--seed", type=int, metavar="N", help="With --trials, makes a search repeatable."),
    assignments("--set", "changes", help="Any other field of the job, as in filters.lastDays=90."),
    DETACH,
)


def dataset_named_after(file: Path) -> str:
    """With the folder, so that two shops' `events.csv` do not end up in one dataset.

    >>> dataset_named_after(Path("/data/Café shop/orders 2024.csv.gz"))
    'Cafe-shop-orders-2024'
    """
    file = file.absolute()
    name = f"{file.parent.resolve().name} {file.name.partition('.')[0]}"
    letters = "".join(
        c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c)
    )
    words = re.findall(r"[^\W_]+", letters)
    spelled = "-".join(word if word.isascii() else word.encode().hex() for word in words)
    return spelled[-_LONGEST_DATASET_ID:].lstrip("-")


def _take_job_fields(options: dict[str, Any]) -> list[tuple[str, Any]]:
    """Removes them from `options`."""
    given = [(field, options.pop(name, None)) for name, field in _FIELDS_OF_OPTIONS.items()]
    return [*((f, value) for f, value in given if value not in (None, ())), *options.pop("changes")]


def _read_plan(_: click.Context, __: click.Parameter, file: TextIO | None) -> dict[str, Any]:
    try:
        plan = json.load(file) if file else {}
    except ValueError as error:
        raise click.BadParameter(f"It is not JSON: {error}.") from None
    if not isinstance(plan, dict):
        raise click.BadParameter("It must be a JSON object, in braces.")
    return plan


def _start(client: "Client", route: str, dataset: str, body: Any, detach: bool) -> dict[str, Any]:
    job = client.ask("POST", route, dataset, body=body)
    if not detach:
        output.note(f"Started the {job['kind']} job {job['id']}.")
        output.note("")
    return see_through(client, job, detach)


@click.command()
@click.argument("events", type=transfers.FILE, required=False)
@click.option("--items", type=transfers.FILE, help="A catalogue of the items.")
@click.option("--users", type=transfers.FILE, help="The users' properties.")
@click.option("--dataset", type=Id(), help="By default, named after the file and its folder.")
@click.option(
    "--seconds", type=click.FloatRange(0, min_open=True), metavar="N", help="The time to spend."
)
@click.option("--trials", type=click.IntRange(1), metavar="N", help="The most trials to run.")
@click.option(
    "--algorithm",
    "algorithms",
    metavar="NAME",
    multiple=True,
    help="Try only this one. Repeat it for several.",
)
@click.option("--strategy", metavar="NAME", help="How to search.")
@assignments("--space", help="Fix a parameter or give choices: factors=64, 'factors=[32,64]'.")
@click.option(
    "--plan",
    type=click.File(encoding="utf-8-sig"),
    callback=_read_plan,
    help="The job's body, as JSON. Options override it.",
)
@_JOB_OPTIONS
@COLUMN_OPTIONS
@EVENT_OPTIONS
@FILE_OPTIONS
@assignments("--items-option", is_text=True, help="How to read --items, as in encoding=latin-1.")
@assignments("--users-option", is_text=True, help="How to read --users.")
@client_command(job_reports.outcome, raise_for_job)
def tune(
    client: "Client",
    events: Path | None,
    dataset: str | None,
    plan: dict[str, Any],
    space: Assignments,
    detach: bool,
    **options: Any,
) -> Any:
    """Upload a file of events and find the best model for it.

    The dataset is registered unless it exists. Without EVENTS, it tunes on what --dataset has.
    """
    if dataset is None:
        if events is None or not events.is_file():
            raise click.UsageError("Give a file of events; or --dataset, with a pipe or no file.")
        dataset = dataset_named_after(events)
    plan = assigned([*((f"space.{n}", v) for n, v in space), *_take_job_fields(options)], plan)
    uploads = _uploads(events, options)
    if uploads:
        register_unless_it_exists(client, dataset)
    imported = []
    for file, query in uploads:
        imported.append(job := see_through(client, submit_file(client, dataset, file, query)))
        if job["status"] != "succeeded":
            return job
        with output.as_notes():
            job_reports.outcome(job)
    job = _start(client, "/v1/datasets/{}/tuning-jobs", dataset, plan, detach)
    return job | {"imports": imported}


def _uploads(events: Path | None, options: dict[str, Any]) -> list[tuple[Path, dict[str, Any]]]:
    """Each file with its query. What `options` has beside the catalogues' is for the events."""
    files = {"interactions": events} | {kind: options.pop(kind) for kind in ("items", "users")}
    queries = {
        kind: {camel(name): text for name, text in options.pop(f"{kind}_option")}
        for kind in ("items", "users")
    }
    queries["interactions"] = fields(**options)
    for kind, file in files.items():
        if queries[kind] and not file:
            raise click.UsageError(f"There are options for reading a file of {kind}, but no file.")
    return [(file, queries[kind] | {"kind": kind}) for kind, file in files.items() if file]


@click.command()
@DATASET
@click.argument("algorithm")
@click.argument("params", metavar="[PARAMETER=VALUE]...", type=Assignment(), nargs=-1)
@_JOB_OPTIONS
@client_command(job_reports.outcome, raise_for_job)
def train(
    client: "Client",
    dataset: str,
    algorithm: str,
    params: Assignments,
    detach: bool,
    **options: Any,
) -> Any:
    """Train one model with the given parameters. For example: shop als factors=64"""
    body = assigned(_take_job_fields(options), {"algorithm": algorithm, "params": assigned(params)})
    return _start(client, "/v1/datasets/{}/training-jobs", dataset, body, detach)
