"""Numbers, times and names as people read them."""

import json
import re
import zlib
from datetime import UTC, datetime
from typing import Any

from app.services.browsing import Entry
from recengine.data.feedback import Kind

_TINTS = 6

KIND_NAMES = {
    Kind.DETAIL_VIEW: "View",
    Kind.PURCHASE: "Purchase",
    Kind.RATING: "Rating",
    Kind.CART_ADDITION: "Cart addition",
    Kind.BOOKMARK: "Bookmark",
    Kind.VIEW_PORTION: "View portion",
}


def count(number: float) -> str:
    return f"{round(number):,}"


def counted(number: float, noun: str) -> str:
    return f"{count(number)} {noun}{'' if number == 1 else 's'}"


def rough(number: float) -> str:
    """Two digits, which is all that an estimate has."""
    return f"≈ {count(float(f'{number:.2g}'))}"


def metric(number: float | None) -> str:
    return "—" if number is None else f"{number:.4f}"


def percent(share: float) -> str:
    return f"{share:.0%}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "—"
    if seconds < 10:
        return f"{seconds:.2g} s" if seconds >= 0.01 else "< 0.01 s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def moment(seconds: float) -> str:
    """In UTC, as imported times are unless they name a zone."""
    try:
        at = datetime.fromtimestamp(seconds, UTC)
    except (OverflowError, ValueError):
        return f"{seconds:g} s after 1970"
    return f"{at.day} {at:%b %Y, %H:%M}"


def plain(value: Any) -> str:
    """A parameter or a property."""
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1 else f"{value:.2f}".rstrip("0").removesuffix(".")
    if isinstance(value, list | tuple):
        return ", ".join(map(plain, value))
    if isinstance(value, dict):
        return "; ".join(f"{name}: {plain(part)}" for name, part in value.items())
    if value is None:
        return "—"
    return value if isinstance(value, str) else json.dumps(value)


def exact(value: Any) -> str:
    """As `plain`, with every digit."""
    if isinstance(value, list | tuple):
        return ", ".join(map(exact, value))
    return f"{value:.15g}" if isinstance(value, float) else plain(value)


def caption(entry: Entry, details: int) -> str:
    """Its first few details, of which only text speaks for itself; and its id if it has a title."""
    parts = [
        plain(value) if isinstance(value, str | list) else f"{name} {plain(value)}"
        for name, value in entry.details[:details]
    ]
    return " · ".join([*parts, entry.id] if entry.title else parts)


def words(name: str) -> str:
    """
    >>> words("maxLists"), words("rows_read")
    ('Max lists', 'Rows read')
    """
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).capitalize()


def short(id_: str) -> str:
    return id_[:7]


def tint(entry: Entry) -> int:
    """The colour behind an initial, which those with the same first label share."""
    labels = (value for _, value in entry.details if value and isinstance(value, str | list))
    label = next(labels, entry.id)
    return zlib.adler32(str(label[0] if isinstance(label, list) else label).encode()) % _TINTS


def only(values: dict[str, Any], names: list[str] | None) -> dict[str, Any]:
    """All of them, if no names are given."""
    return {name: value for name, value in values.items() if not names or name in names}


def indented(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def kind(kind: Kind) -> str:
    return KIND_NAMES[kind]


_NUMBERS = count, counted, rough, metric, percent, duration, moment
_OTHERS = plain, exact, caption, words, short, tint, only, indented, kind
FILTERS = {function.__name__: function for function in (*_NUMBERS, *_OTHERS)}
