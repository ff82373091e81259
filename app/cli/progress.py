"""Progress on standard error: a bar on a terminal, and now and then a plain line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from app.cli import output

Update: TypeAlias = Callable[[float | None, str], None]
"""Takes the share that is done, if it is known, and a few words on the present state."""

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def showing(title: str) -> Iterator[Update]:
    console = output.console_on(sys.stderr)
    if not console.is_interactive:
        yield _lines(title)
        return
    from rich import progress  # noqa: PLC0415
    from rich.table import Column  # noqa: PLC0415

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=16),
        progress.TaskProgressColumn(),
        progress.TextColumn(
            "{task.fields[state]}", markup=False, table_column=Column(no_wrap=False, ratio=1)
        ),
        console=console,
        transient=True,
        expand=True,
        refresh_per_second=5,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bars:
        task = bars.add_task(output.printable(title), total=None, state="")
        yield lambda share, state: bars.update(
            task, total=None if share is None else 1, completed=share, state=output.printable(state)
        )


def _lines(title: str) -> Update:
    printed_at = time.monotonic()

    def update(share: float | None, state: str) -> None:
        nonlocal printed_at
        if time.monotonic() - printed_at >= _SECONDS_BETWEEN_LINES:
            printed_at = time.monotonic()
            parts = ["" if share is None else f"{share:.0%}", state]
            output.note(f"{title}: {', '.join(filter(None, parts))}")

    return update
