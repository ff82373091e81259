"""`recengine models`."""

from typing import TYPE_CHECKING, Any

import click

from app.cli.commands.datasets import report_deletion
from app.cli.options import DATASET, MODEL, YES, client_command, confirm
from app.cli.reports import models as reports

if TYPE_CHECKING:
    from app.cli.client import Client


@click.group()
def models() -> None:
    """Compare stored models, promote one, or roll back."""


@models.command("list")
@DATASET
@client_command(reports.listing)
def list_(client: "Client", dataset: str) -> Any:
    """List a dataset's models, oldest first."""
    return client.ask("GET", "/v1/datasets/{}/models", dataset)


@models.command()
@DATASET
@MODEL
@client_command(reports.details)
def show(client: "Client", dataset: str, model: str) -> Any:
    """Show a model's parameters and figures, and why it went live or did not."""
    return client.ask("GET", "/v1/datasets/{}/models/{}", dataset, model)


@models.command()
@DATASET
@MODEL
@client_command(reports.now_active)
def promote(client: "Client", dataset: str, model: str) -> Any:
    """Make a model answer, in every process within seconds."""
    return client.ask("POST", "/v1/datasets/{}/models/{}/promote", dataset, model)


@models.command()
@DATASET
@client_command(reports.now_active)
def rollback(client: "Client", dataset: str) -> Any:
    """Undo the latest promotion."""
    return client.ask("POST", "/v1/datasets/{}/rollback", dataset)


@models.command()
@DATASET
@MODEL
@YES
@client_command(report_deletion)
def delete(client: "Client", dataset: str, model: str, yes: bool) -> Any:
    """Delete a model that is not in use."""
    found = client.ask("GET", "/v1/datasets/{}/models/{}", dataset, model)
    confirm(f"Delete this {found['algorithm']} model for good?", yes)
    return client.ask("DELETE", "/v1/datasets/{}/models/{}", dataset, model)
