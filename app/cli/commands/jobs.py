"""`recengine jobs`."""

from typing import TYPE_CHECKING, Any

import click

from app.cli import following
from app.cli.exits import raise_for_job
from app.cli.options import DATASET, JOB, PAGE, client_command
from app.cli.reports import jobs as reports

if TYPE_CHECKING:
    from app.cli.client import Client


@click.group()
def jobs() -> None:
    """Follow and cancel jobs, and see their trials."""


@jobs.command("list")
@DATASET
@PAGE
@client_command(reports.listing)
def list_(client: "Client", dataset: str, **page: int) -> Any:
    """List a dataset's jobs, newest first."""
    return client.ask("GET", "/v1/datasets/{}/jobs", dataset, query=page)


@jobs.command()
@JOB
@client_command(reports.status)
def show(client: "Client", job: str) -> Any:
    """Show a job as it is now, with its report if it has ended."""
    return client.ask("GET", "/v1/jobs/{}", job)


@jobs.command()
@JOB
@client_command(reports.outcome, raise_for_job)
def follow(client: "Client", job: str) -> Any:
    """Wait for a job, and exit as it ended. Ctrl+C leaves it running."""
    return following.follow(client, client.ask("GET", "/v1/jobs/{}", job))


@jobs.command()
@JOB
@click.option("--best", type=click.IntRange(1), metavar="N", help="Only the best N, in that order.")
@click.option("--show", metavar="METRIC", multiple=True, help="Print this too, or the latency.")
@client_command(reports.trials)
def trials(client: "Client", job: str, best: int | None, show: tuple[str, ...]) -> Any:
    """List a tuning job's trials, with their figures on the validation data."""
    tried = client.ask("GET", "/v1/jobs/{}/trials", job)
    if measured := dict.fromkeys(name for trial in tried for name in trial["metrics"]):
        for name in show:
            click.Choice([*measured, "latency"]).convert(name, None, None)
    if best is None:
        return tried
    scored = (trial for trial in tried if trial["score"] is not None)
    return sorted(scored, key=lambda trial: -trial["score"])[:best]


@jobs.command()
@JOB
@client_command(reports.status)
def cancel(client: "Client", job: str) -> Any:
    """End a job at once, storing nothing."""
    return client.ask("POST", "/v1/jobs/{}/cancel", job)
