"""`recengine exports`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from app.cli import output, transfers
from app.cli.exits import CommandError, raise_for_job
from app.cli.following import follow, see_through
from app.cli.options import DATASET, JOB, Id, client_command, fields, together

if TYPE_CHECKING:
    from app.cli.client import Client

_FILE = click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
_MODEL = click.option("--model", type=Id(), help="By default, the active one.")
_FORM = together(
    click.option(
        "--format",
        type=click.Choice(["csv", "parquet"]),
        help="By default parquet for a name that ends so, and otherwise csv.",
    ),
    click.option(
        "--escape",
        type=click.Choice(["formulas", "all", "none"]),
        help="Which CSV cells to guard from a spreadsheet. By default, formulas.",
    ),
)
_PACKED_OR_OTHER = (".gz", ".zip", ".xlsx", ".json", ".jsonl", ".tsv")


def _report(saved: dict[str, Any]) -> None:
    if saved["file"] != "-":
        output.say(f"Wrote {output.counted(saved['bytes'], 'byte')} to {saved['file']}.")


def _with_format(file: Path, options: dict[str, Any]) -> dict[str, Any]:
    suffix = file.suffix.lower()
    if suffix in _PACKED_OR_OTHER and not options["format"]:
        raise click.UsageError(f"An export is CSV or Parquet, not {suffix}. Name the file so.")
    return {"format": "parquet" if suffix == ".parquet" else "csv"} | fields(**options)


def _save(client: "Client", file: Path, route: str, *ids: str, **options: Any) -> dict[str, Any]:
    query = _with_format(file, options)
    with transfers.writing(file) as stream:
        return {
            "file": str(file),
            "bytes": transfers.download(client, stream, route, *ids, **query),
        }


@click.group()
def exports() -> None:
    """Save data, trials, vectors or lists, as CSV or Parquet.

    The file - is standard output.
    """


def _add_command_for(part: str) -> None:
    @exports.command(part, help=f"Save a dataset's {part}.")
    @DATASET
    @_FILE
    @_FORM
    @client_command(_report)
    def save_part(client: "Client", dataset: str, file: Path, **options: Any) -> Any:
        return _save(client, file, "/v1/datasets/{}/exports/{}", dataset, part, **options)


for _part in ("interactions", "items", "users"):
    _add_command_for(_part)


@exports.command()
@JOB
@_FILE
@_FORM
@client_command(_report)
def trials(client: "Client", job: str, file: Path, **options: Any) -> Any:
    """Save a tuning job's trials."""
    return _save(client, file, "/v1/jobs/{}/trials/export", job, **options)


@exports.command()
@DATASET
@_FILE
@click.option("--of", type=click.Choice(["items", "users"]), default="items", show_default=True)
@_MODEL
@_FORM
@client_command(_report)
def vectors(client: "Client", dataset: str, file: Path, model: str | None, **options: Any) -> Any:
    """Save a model's vectors."""
    model = model or client.ask("GET", "/v1/datasets/{}", dataset)["activeModel"]
    if model is None:
        raise CommandError(f"{dataset} has no active model. Tune one, or give --model.")
    return _save(client, file, "/v1/datasets/{}/models/{}/vectors", dataset, model, **options)


@exports.command()
@DATASET
@_FILE
@click.option("--count", type=click.IntRange(1), metavar="N", default=10, show_default=True)
@click.option("--exclude-seen", type=bool, help="By default, the dataset's setting.")
@_MODEL
@_FORM
@client_command(_report)
def recommendations(client: "Client", dataset: str, file: Path, **options: Any) -> Any:
    """Make every user's list in a job, and save them."""
    body = _with_format(file, options)
    with transfers.writing(file) as stream:
        job = see_through(
            client, client.ask("POST", "/v1/datasets/{}/export-jobs", dataset, body=body)
        )
        return _fetch(client, job, file, stream)


@exports.command()
@JOB
@_FILE
@client_command(_report)
def fetch(client: "Client", job: str, file: Path) -> Any:
    """Save the file of an export job that was started earlier."""
    with transfers.writing(file) as stream:
        return _fetch(client, follow(client, client.ask("GET", "/v1/jobs/{}", job)), file, stream)


def _fetch(client: "Client", job: dict[str, Any], file: Path, stream: BinaryIO) -> dict[str, Any]:
    raise_for_job(job)
    size = transfers.download(client, stream, "/v1/jobs/{}/file", job["id"])
    return {"file": str(file), "bytes": size, "job": job["id"]}
