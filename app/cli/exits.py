"""How a command ends. Scripts rely on these codes, which docs/cli.md lists."""

import re
from enum import IntEnum
from typing import Any

import click

from app.cli import output

# A word that is in camelCase, follows "set", or is given a value. One in quotes is a user's.
_FIELD = re.compile(
    r"""(?<![\w'"./-])
    (?P<field> [a-z]+(?:[A-Z][a-z]+)+\b | (?<=[Ss]et\ )[a-z]+\b | [a-z]+(?==) )
    (?P<equals>=)?""",
    re.VERBOSE,
)
_CATALOGUE_FLAGS = ("--types", "--set-separator")
_REWORDINGS = {
    r"(no dataset '([\w.-]+)'\.) Register it with POST /v1/datasets": (
        r"\1 Check 'recengine datasets list', or run 'recengine datasets create \2'"
    ),
    r"Register it with POST /v1/datasets": "Check 'recengine datasets list'",
    r"GET /v1/datasets/([\w.-]+)/(models|jobs|imports|sources)\b": r"'recengine \2 list \1'",
    r"GET /v1/datasets/\{id\}/jobs": "'recengine jobs list DATASET'",
    r" curl -d removes line breaks: .*": "",
    r"set cascadeCreate to true": "add --set 'cascadeCreate=true'",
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
        super().__init__(output.printable(message))
        self.exit_code = code  # type: ignore[misc]
        self.status = status
        """Of the HTTP answer, if there was one."""

    def show(self, file: Any = None) -> None:
        output.note(f"Error: {self.message}")


def raise_for_job(job: dict[str, Any]) -> None:
    if job["status"] in ("failed", "cancelled"):
        ending = f"failed: {job['error']}" if job["status"] == "failed" else "was cancelled."
        request = job["request"]
        what = f"import of {request['name']}" if request.get("name") else f"{job['kind']} job"
        message = in_command_line_terms(f"The {what} {ending}", request.get("kind"))
        raise CommandError(message, Exit.JOB_FAILED)
    promotion = (job["result"] or {}).get("promotion") or {}
    if promotion.get("belowFloor"):
        raise CommandError(output.sentences(promotion["reason"])[0], Exit.BELOW_FLOOR)


def flag_for(field: str) -> str:
    return "--" + re.sub("[A-Z]", lambda capital: f"-{capital[0].lower()}", field)


def in_command_line_terms(message: str, kind: str | None = None) -> str:
    """The service's messages name fields and routes, where this user has options and commands.

    `kind` is that of the file which the message is about: `tune` takes several at once.
    """
    context = click.get_current_context(silent=True)
    flags = [param.opts[0] for param in context.command.params] if context else []

    def as_flag(match: re.Match[str]) -> str:
        field, equals = match["field"], match["equals"] or ""
        if f"--{kind}-option" in flags and flag_for(field) in (*flags, *_CATALOGUE_FLAGS):
            return f"--{kind}-option {field}{equals or '=VALUE'}"
        return flag_for(field) + equals if flag_for(field) in flags else match[0]

    for pattern, rewording in _REWORDINGS.items():
        message = re.sub(pattern, rewording, message)
    return _FIELD.sub(as_flag, message)
