"""Commands that run the service. Each imports it only when it runs, so that --help is quick."""

# ruff: noqa: PLC0415

import gc
import os
import sys
from pathlib import Path

import click

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", default=8000, type=click.IntRange(1, 65535), show_default=True)
@click.option(
    "--processes", default=1, type=click.IntRange(1), show_default=True, help="API processes."
)
@click.option("--tls-cert", type=_FILE, help="A PEM certificate chain, to serve HTTPS.")
@click.option("--tls-key", type=_FILE, help="The certificate's PEM key.")
def serve(
    host: str, port: int, processes: int, tls_cert: Path | None, tls_key: Path | None
) -> None:
    """Serve the API. Without RECENGINE_REDIS_URL, also run the jobs."""
    if (tls_cert is None) != (tls_key is None):
        raise click.UsageError("Give --tls-cert and --tls-key together.")
    gc.disable()  # looking for garbage would take a fifth of the imports' time
    from app.cli import server

    gc.freeze()
    gc.enable()
    server.serve(host, port, processes, tls_cert, tls_key)


@click.command()
@click.option("--check", is_flag=True, help="Only check that a worker is running on this host.")
def worker(check: bool) -> None:
    """Run jobs from the RQ queue at RECENGINE_REDIS_URL."""
    if not os.environ.get("RECENGINE_REDIS_URL"):
        raise click.ClickException(
            "Set RECENGINE_REDIS_URL. Without Redis, 'recengine serve' runs the jobs itself."
        )
    if not check:
        os.execv(sys.executable, [sys.executable, "-P", "-m", "workers"])
    from app.infra.queue import RedisQueue
    from app.infra.settings import Settings

    if not RedisQueue(Settings.from_environment()).has_worker_here():
        raise click.ClickException(
            "No worker on this host is in touch with the database and Redis."
        )


@click.command()
def migrate() -> None:
    """Bring the database schema up to date. Serving and working do this too, when they start."""
    from app.infra import schema
    from app.infra.database import Database
    from app.infra.settings import Settings

    click.echo(f"The schema is at version {schema.migrate(Database(Settings.from_environment()))}.")


@click.command()
def key() -> None:
    """Print the API key."""
    from app.infra.settings import Settings

    click.echo(Settings.from_environment().resolve_api_key())


@click.command()
@click.option("--exit", "then_exit", is_flag=True, help="Stop after printing the recommendations.")
def demo(then_exit: bool) -> None:
    """Serve a generated shop, tune a model and print recommendations."""
    from app.cli.demo import run_demo

    run_demo(then_exit)
