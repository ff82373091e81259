"""Checking single property values, as they arrive in JSON."""

import re
import reprlib
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from recengine.data.cells import CellError
from recengine.data.properties import PropertyType
from recengine.data.property_cells import MAX_VECTOR_LENGTH, URL
from recengine.data.times import as_times
from recengine.errors import InvalidInputError

_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def checked_value(type_: PropertyType, value: Any, name: str | None = None) -> Any:
    """The value as it is stored and read back. `name` is the property's, for the error.

    >>> checked_value("timestamp", "1970-01-02T00:00Z"), checked_value("set", ["a", 7, "a"])
    (86400.0, ['a', '7'])
    """
    if value is None:
        return None
    convert, wanted = _CHECKS[type_]
    try:
        return convert(value)
    except (ValueError, OverflowError, CellError):
        subject = f"The property {name!r}" if name else "The property"
        raise InvalidInputError(
            f"{subject} has the type {type_}, so it takes {wanted}, not {reprlib.repr(value)}."
        ) from None


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _double(value: Any, limit: float = sys.float_info.max) -> float:
    _require(type(value) in (int, float) and abs(value) <= limit)
    return float(value)


def _int(value: Any) -> int:
    _require(_double(value).is_integer() and -(2**63) <= value < 2**63)
    return int(value)


def _boolean(value: Any) -> bool:
    _require(isinstance(value, bool))
    return bool(value)


def _timestamp(value: Any) -> float:
    if isinstance(value, str):
        time = datetime.fromisoformat(value)
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    seconds = _double(value)
    if abs(seconds) < 1e10:
        return seconds
    # As in a file, a number too large for seconds counts smaller units.
    return float(as_times(pa.array([seconds]))[0].as_py() / 1e6)


def _string(value: Any) -> str:
    _require(isinstance(value, str) and not _UNSTORABLE.search(value))
    return str(value)


def _url(value: Any) -> str:
    _require(re.match(URL, _string(value)))
    return str(value)


def _set(value: Any) -> list[str]:
    _require(isinstance(value, list))
    members = (str(member) if type(member) is int else _string(member) for member in value)
    return list(dict.fromkeys(members))


def _urls(value: Any) -> list[str]:
    _require(isinstance(value, list))
    return [_url(member) for member in value]


def _vector(value: Any) -> list[float]:
    _require(isinstance(value, list) and 0 < len(value) <= MAX_VECTOR_LENGTH)
    return [_double(member, _FLOAT32_MAX) for member in value]


_CHECKS: dict[PropertyType, tuple[Callable[[Any], Any], str]] = {
    "int": (_int, "a whole number of up to 64 bits"),
    "double": (_double, "a finite number"),
    "boolean": (_boolean, "true or false"),
    "timestamp": (_timestamp, "epoch seconds or ISO 8601 text (2024-03-31T18:05:00Z)"),
    "string": (_string, "Unicode text without NUL characters"),
    "set": (_set, "an array of strings"),
    "image": (_url, "an http or https URL"),
    "imageList": (_urls, "an array of http or https URLs"),
    "vector": (_vector, f"an array of 1 to {MAX_VECTOR_LENGTH:,} finite numbers"),
}
