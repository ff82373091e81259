"""Printing. Results go to standard output, and notes on progress to standard error.

All text passes through `printable` and none is parsed as markup, since ids, titles and messages
hold whatever was in users' files.
"""

import json
import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, redirect_stdout
from datetime import datetime
from typing import TYPE_CHECKING, Any, TextIO

import click

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

# Control characters, line breaks, changes of writing direction, and halves of surrogate pairs.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LOG_WIDTH = 100_000  # a log's lines are never wrapped


def printable(text: str) -> str:
    r"""
    >>> print(printable("tea\x1b[2J\n"))
    tea\x1b[2J\n
    """
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def shown(value: Any) -> str:
    """A JSON value as a person reads it.

    >>> shown({"factors": 1024, "alpha": 12.34567, "biases": False, "scale": [1.0, 5.0]})
    'factors=1024 alpha=12.35 biases=false scale=[1,5]'
    """
    match value:
        case None:
            return "-"
        case bool():
            return str(value).lower()
        case int():
            return f"{value:,}"
        case float():
            return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
        case dict():
            return " ".join(f"{name}={_assignable(part)}" for name, part in value.items())
        case list():
            return ", ".join(map(shown, value))
    return str(value)


def _assignable(value: Any) -> str:
    """Without commas, so that NAME=VALUE can be given to a command."""
    if isinstance(value, list):
        return f"[{','.join(map(_assignable, value))}]"
    return shown(value).replace(",", "") if isinstance(value, int | float) else shown(value)


def figure(value: float | None) -> str:
    """A metric, always with four decimals so that a column of them lines up."""
    return "-" if value is None else f"{value:.4f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    """
    >>> [duration(seconds) for seconds in (0.42, 42, 185, 7500)]
    ['420 ms', '42 s', '3 min 5 s', '2 h 5 min']
    """
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    if minutes:
        return f"{minutes} min {rest} s"
    if isinstance(seconds, int) or seconds >= 10:
        return f"{rest} s"
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def local_time(moment: str) -> str:
    time = datetime.fromisoformat(moment).astimezone()
    is_this_year = time.year == datetime.now(time.tzinfo).year
    return time.strftime("%b %d %H:%M" if is_this_year else "%b %d %Y")


def sentences(text: str) -> list[str]:
    return re.split(r"(?<=\.) (?=[A-Z])", text)


def console_on(stream: TextIO) -> "Console":
    from rich.console import Console  # noqa: PLC0415

    is_terminal = stream.isatty()
    return Console(
        file=stream,
        force_terminal=is_terminal,
        width=None if is_terminal else _LOG_WIDTH,
        markup=False,
        emoji=False,
        highlight=False,
    )


def _write(renderable: "RenderableType", style: str | None = None) -> None:
    console = console_on(sys.stdout)
    with console.capture() as captured:
        console.print(renderable, style=style)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def say(text: str = "", style: str | None = None) -> None:
    _write(printable(text), style)


def note(text: str) -> None:
    with as_notes():
        say(text)


def as_notes() -> AbstractContextManager[Any]:
    """For the report of a step on the way, so that standard output has the result alone."""
    return redirect_stdout(sys.stderr)


def suggest(purpose: str, *words: str) -> None:
    """A command to copy, so it is quoted for a shell and never wrapped."""
    click.echo(printable(f"{purpose}: recengine {shlex.join(words)}"))


def as_json(answer: Any) -> None:
    click.echo(json.dumps(answer, indent=2))


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]], show_header: bool = True) -> None:
    """A header that starts with `>` has its column set to the right; one with `=` is kept whole."""
    from rich.table import Table  # noqa: PLC0415

    drawn = Table(box=None, pad_edge=False, show_header=show_header, header_style="bold")
    for header in headers:
        drawn.add_column(
            printable(re.sub("^[>= ]", "", header)),
            justify="right" if header.startswith(">") else "left",
            no_wrap=header.startswith((">", "=")),
            overflow="fold",
        )
    for row in rows:
        drawn.add_row(*(printable(shown(cell)) for cell in row))
    _write(drawn)


def facts(values: Mapping[str, Any] | list[tuple[str, Any]], indent: int = 0) -> None:
    pairs = values.items() if isinstance(values, Mapping) else values
    table(["=", ""], ((" " * indent + name, fact) for name, fact in pairs), show_header=False)
