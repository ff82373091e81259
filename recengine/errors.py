"""The library's errors. Their messages are written for the person who supplied the input."""

import difflib
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

_MOST_DESCRIBED = 50


class RecengineError(Exception):
    """A failure whose message explains it, so no traceback need be shown."""


class InvalidInputError(RecengineError, ValueError):
    """A file, parameter or option cannot be used as given."""


class TrainingError(RecengineError):
    """Training could not produce a model."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that starts with a space, or nothing."""
    close = difflib.get_close_matches(name[:200], list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def unknown_name(what: str, name: str, known: Iterable[str]) -> InvalidInputError:
    names = list(known)
    hint = suggestion(name, names)
    return InvalidInputError(f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(names)}.")


def describe_fields(
    errors: Iterable[Mapping[str, Any]], prefix: str = "", known: Mapping[str, Any] = {}
) -> str:
    """Pydantic's errors as one line. Input values are left out, since they may be secrets.

    `known` is the outermost model's `model_fields`.
    """
    lines = []
    for error in islice(errors, _MOST_DESCRIBED):
        if error["type"] == "default_factory_not_called":  # only an echo of another error
            continue
        field = ".".join(str(part) for part in (prefix, *error["loc"]) if part != "")
        message = error["msg"].removeprefix("Value error, ").replace(" after validation", "")
        if error["type"] == "extra_forbidden":
            message = "Unknown field; remove it or correct its name"
            aliases = (info.alias or name for name, info in known.items())
            if len(error["loc"]) == 1 and (hint := suggestion(str(error["loc"][0]), aliases)):
                message = f"Unknown field.{hint}"
        lines.append(f"{field}: {message}" if field else message)
    text = "; ".join(line.removesuffix(".") for line in lines)
    return text if text.endswith("?") else f"{text}."
