"""The library's errors. Their messages are written for the person who supplied the input."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any


class RecengineError(Exception):
    """A failure whose message explains it, so no traceback need be shown."""


class InvalidInputError(RecengineError, ValueError):
    """A file, parameter or option cannot be used as given."""


class TrainingError(RecengineError):
    """Training could not produce a model."""


def unknown_name(what: str, name: str, known: Iterable[str]) -> InvalidInputError:
    names = list(known)
    close = difflib.get_close_matches(name, names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InvalidInputError(f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(names)}.")


def describe_fields(errors: Iterable[Mapping[str, Any]], prefix: str = "") -> str:
    """Pydantic's errors as one line. Input values are left out, since they may be secrets."""
    lines = []
    for error in errors:
        if error["type"] == "default_factory_not_called":  # only an echo of another error
            continue
        field = ".".join(str(part) for part in (prefix, *error["loc"]) if part != "")
        message = error["msg"].removeprefix("Value error, ")
        if error["type"] == "extra_forbidden":
            message = "Unknown field; remove it or correct its name"
        lines.append(f"{field}: {message}" if field else message)
    return "; ".join(line.removesuffix(".") for line in lines) + "."
