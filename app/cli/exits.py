"""How a command ends. Scripts rely on these codes, which docs/cli.md lists."""

import re
from enum import IntEnum
from typing import Any

import click

from app.cli.output import printable

# A camelCase word, or any word that is given a value; but none in quotes, which is a user's.
_FIELD = re.compile(r"(?<![\w'\"./-])[a-z]+(?:(?:[A-Z][a-z]+)+\b|(?==))")
_REWORDINGS = {
    r"Register it with POST /v1/datasets": "See 'recengine datasets list' or 'create'",
    r"GET /v1/datasets/([\w.-]+)/(models|jobs|imports|sources)\b": r"'recengine \2 list \1'",
    r"set cascadeCreate to true": "add --set cascadeCreate=true",
    r"GET /v1/(algorithms|strategies)\b": r"'recengine \1'",
}


class Exit(IntEnum):
    REFUSED = 1
    USAGE = 2
    JOB_FAILED = 3
    BELOW_FLOOR = 4
    UNAVAILABLE = 5
    INTERRUPTED = 130
    CLOSED_PIPE = 141


class CommandError(click.ClickException):
    def __init__(self, message: str, code: Exit = Exit.REFUSED, status: int | None = None) -> None:
        super().__init__(printable(in_command_line_terms(message)))
        self.exit_code = code  # type: ignore[misc]
        self.status = status
        """Of the HTTP answer, if there was one."""


def raise_for_job(job: dict[str, Any]) -> None:
    if job["status"] in ("failed", "cancelled"):
        ending = f"failed: {job['error']}" if job["status"] == "failed" else "was cancelled."
        raise CommandError(f"The {job['kind']} job {ending}", Exit.JOB_FAILED)
    promotion = (job["result"] or {}).get("promotion") or {}
    if promotion.get("belowFloor"):
        raise CommandError(promotion["reason"], Exit.BELOW_FLOOR)


def flag_for(field: str) -> str:
    return "--" + re.sub("[A-Z]", lambda capital: f"-{capital[0].lower()}", field)


def in_command_line_terms(message: str) -> str:
    """The service's messages name fields and routes, where this user has options and commands."""
    context = click.get_current_context(silent=True)
    flags = [param.opts[0] for param in context.command.params] if context else []

    def as_flag(match: re.Match[str]) -> str:
        return flag_for(match[0]) if flag_for(match[0]) in flags else match[0]

    for pattern, rewording in _REWORDINGS.items():
        message = re.sub(pattern, rewording, message)
    return _FIELD.sub(as_flag, message)
