"""What client commands share: their arguments, `--json`, and turning options into API fields."""

import json
import re
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import reduce, wraps
from typing import Any, TypeAlias

import click

from app.cli import output
from app.cli.exits import CommandError

Decorator: TypeAlias = Callable[[Callable[..., Any]], Callable[..., Any]]
Assignments: TypeAlias = Iterable[tuple[str, Any]]


class Id(click.ParamType[str, str]):
    """An empty one is most often an unset variable, and would name another route."""

    name = "id"

    def __init__(self, may_have_slashes: bool = False) -> None:
        self._may_have_slashes = may_have_slashes

    def convert(self, value: Any, param: Any, ctx: Any) -> str:
        if not value:
            self.fail("It is empty.", param, ctx)
        if "/" in value and not self._may_have_slashes:
            self.fail(f"{value!r} has a slash, so it is not an id.", param, ctx)
        return str(value)


class Assignment(click.ParamType[tuple[str, Any], str]):
    """The value is JSON where it can be read so, unless `is_text`."""

    name = "name=value"

    def __init__(self, is_text: bool = False) -> None:
        self._is_text = is_text

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[str, Any]:
        name, equals, text = value.partition("=")
        if not name or not equals:
            self.fail(f"Write {value!r} as NAME=VALUE.", param, ctx)
        try:
            return name, text if self._is_text else json.loads(text)
        except ValueError:
            if text.startswith(("{", "[")):
                self.fail(f"{text!r} is not JSON. Put it in single quotes.", param, ctx)
            return name, text


def together(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda done, add: add(done), reversed(decorators), command)


def assignments(*names: str, help: str, is_text: bool = False) -> Decorator:
    return click.option(*names, type=Assignment(is_text), multiple=True, help=help)


DATASET = click.argument("dataset", type=Id())
JOB = click.argument("job", type=Id())
MODEL = click.argument("model", type=Id())
ANY_ID = Id(may_have_slashes=True)
PAGE = together(
    click.option("--count", type=click.IntRange(1), metavar="N", default=20, show_default=True),
    click.option(
        "--offset", type=click.IntRange(0), metavar="N", default=0, help="Skip this many."
    ),
)
DETACH = click.option("--detach", is_flag=True, help="Print the job's id, and do not wait for it.")
YES = click.option("--yes", "-y", is_flag=True, help="Do not ask.")


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise click.UsageError(f"{output.printable(question)} Add --yes if so.")
    if not click.confirm(output.printable(question), err=True):
        raise CommandError("Nothing was changed.")


def camel(name: str) -> str:
    return re.sub(r"[-_](\w)", lambda match: match[1].upper(), name)


def fields(**options: Any) -> dict[str, Any]:
    """Those that were given, under the API's names. The service has the defaults."""
    return {camel(name): value for name, value in options.items() if value not in (None, (), {})}


def assigned(changes: Assignments, base: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """
    >>> assigned([("split.share", 0.2), ("seed", 1)], {"split": {"method": "time"}})
    {'split': {'method': 'time', 'share': 0.2}, 'seed': 1}
    """
    result = dict(base or {})
    for path, value in changes:
        name, dot, rest = path.partition(".")
        inner = result.get(name) if isinstance(result.get(name), dict) else None
        result[name] = assigned([(rest, value)], inner) if dot else value
    return result


@contextmanager
def _interrupted_by_sigterm() -> Iterator[None]:
    """That is how a CI runner stops a command, which should tidy up as after Ctrl+C."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def client_command(
    report: Callable[[Any], None], check: Callable[[Any], None] | None = None
) -> Decorator:
    """The command gets a `Client` and returns an answer, which is reported or printed as JSON.

    After that, `check` may end it with an error.
    """

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
        @wraps(command)
        def run(as_json: bool, **options: Any) -> None:
            from app.cli.client import Client  # noqa: PLC0415 (--help does without httpx)

            with closing(Client.from_environment()) as client, _interrupted_by_sigterm():
                answer = command(client, **options)
            (output.as_json if as_json else report)(answer)
            if check:
                check(answer)

        return run

    return decorate
