"""The command line: its commands, and how an error ends one."""

import io
import os
import sys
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
    running,
    scenarios,
    sources,
    tuning,
    webhook,
)
from app.cli.exits import CommandError, Exit

_SECTIONS = {
    "Run the service": [
        running.demo,
        running.serve,
        running.worker,
        running.migrate,
        running.key,
        backups.backup,
        backups.restore,
        backups.move,
    ],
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


class _Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, commands in _SECTIONS.items():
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

            if not isinstance(error, RecengineError):
                raise
            # A store's own answer has been logged. At a prompt, its usual cause is a wrong setting.
            advice = "Check that it runs, and its URL and credentials."
            raise click.ClickException(str(error).replace("Try again shortly.", advice)) from None


@click.group(
    cls=_Commands,
    commands=[command for section in _SECTIONS.values() for command in section],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="recengine")
def main() -> None:
    """A self-hosted recommender service. Settings come from RECENGINE_* environment variables.

    Commands call the service at RECENGINE_URL (http://127.0.0.1:8000) with RECENGINE_API_KEY, or
    with the key in this machine's data folder.
    """
