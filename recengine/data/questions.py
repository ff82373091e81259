"""Faults in a table that callers tell apart from the rest."""

from collections.abc import Sequence
from typing import Any

from recengine.errors import InvalidInputError


class UnclearError(InvalidInputError):
    """The table leaves something open that `option` settles, perhaps with one of `choices`."""

    def __init__(self, message: str, option: str | None = None, choices: Sequence[str] = ()):
        super().__init__(message)
        self.option, self.choices = option, list(choices)


class NoRowsError(InvalidInputError):
    """No row can be used. `report` says how many were read, and why they were left out."""

    def __init__(self, message: str, report: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.report = report or {"rows": 0, "skipped": []}


def listed(names: Sequence[str], most: int = 30) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")
