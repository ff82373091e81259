"""The command line. Commands import what they need when they run, so that --help is quick."""

import io
import os
import sys
from pathlib import Path
from typing import Any

import click

from app.cli.commands import (
    backups,
    datasets,
    experiments,
    exports,
    freshness,
    imports,
    jobs,
    models,
    recommending,
    registries,
    scenarios,
    sources,
    tuning,
    webhook,
)
from app.cli.exits import CommandError, Exit

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_CLIENT_COMMANDS = {
    "Get recommendations from a running service": [
        tuning.tune,
        tuning.train,
        recommending.recommend,
        recommending.similar,
        recommending.explain,
        recommending.predict,
    ],
    "Manage it": [
        datasets.datasets,
        imports.imports,
        sources.sources,
        jobs.jobs,
        models.models,
        freshness.freshness,
        experiments.experiments,
        webhook.webhook,
        scenarios.scenarios,
        exports.exports,
        registries.algorithms,
        registries.strategies,
    ],
}
_STORAGE_COMMANDS = [backups.backup, backups.restore, backups.move]


class _Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = {
            "Run the service": [demo, serve, worker, migrate, key, *_STORAGE_COMMANDS]
        } | _CLIENT_COMMANDS
        for heading, commands in sections.items():
            with formatter.section(heading):
                formatter.write_dl([(f"{c.name:11}", c.get_short_help_str(66)) for c in commands])

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack an id's letters
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except (click.exceptions.Exit, click.ClickException):
            raise
        except (KeyboardInterrupt, click.Abort):
            ctx.exit(Exit.INTERRUPTED)
        except BrokenPipeError:
            # Or Python would fail again, and loudly, when it flushes at its exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(Exit.CLOSED_PIPE)
        except (OSError, UnicodeError) as error:
            raise CommandError(str(error)) from None
        except Exception as error:
            from recengine import RecengineError

            if isinstance(error, RecengineError):
                cause = getattr(error.__cause__, "orig", None)
                raise click.ClickException(f"{error} ({cause})" if cause else str(error)) from None
            raise


@click.group(
    cls=_Commands,
    commands=[c for section in (*_CLIENT_COMMANDS.values(), _STORAGE_COMMANDS) for c in section],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="recengine")
def main() -> None:
    """A self-hosted recommender service. Settings come from RECENGINE_* environment variables.

    Commands call the service at RECENGINE_URL (http://127.0.0.1:8000) with RECENGINE_API_KEY, or
    with the key in this machine's data folder.
    """


@main.command()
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
    from app.cli import server

    server.serve(host, port, processes, tls_cert, tls_key)


@main.command()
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


@main.command()
def migrate() -> None:
    """Bring the database schema up to date. Serving and working do this too, when they start."""
    from app.infra import schema
    from app.infra.database import Database
    from app.infra.settings import Settings

    click.echo(f"The schema is at version {schema.migrate(Database(Settings.from_environment()))}.")


@main.command()
def key() -> None:
    """Print the API key."""
    from app.infra.settings import Settings

    click.echo(Settings.from_environment().resolve_api_key())


@main.command()
@click.option("--exit", "then_exit", is_flag=True, help="Stop after printing the recommendations.")
def demo(then_exit: bool) -> None:
    """Serve a generated shop, tune a model and print recommendations."""
    from app.cli.demo import run_demo

    run_demo(then_exit)
