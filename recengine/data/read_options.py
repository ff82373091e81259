"""What a caller can say about a table, where the table leaves it open."""

import io
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BeforeValidator, Field, field_validator

from recengine.data.date_formats import check_date_format
from recengine.options import Options

KindName: TypeAlias = Literal["view", "purchase", "rating", "cart", "bookmark", "portion"]

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def _split(names: Any) -> Any:
    if not isinstance(names, str):
        return names
    return [name.strip() for name in names.split(",")] if names else []


Names: TypeAlias = Annotated[list[str], BeforeValidator(_split)]
Column: TypeAlias = Annotated[
    str | None, BeforeValidator(lambda name: str(name) if type(name) is int else name)
]


class ReadOptions(Options):
    """Columns with usual names, such as `user_id` or `Customer ID`, are found without these."""

    user_column: Column = None
    """Like the other columns: a name, a position from 1, or nothing to use no column."""
    item_column: Column = None
    value_column: Column = None
    """Holds ratings, counts or quantities."""
    timestamp_column: Column = None
    type_column: Column = None
    """Holds event names, such as `view` or `purchase`."""
    session_column: Column = None
    property_columns: Names | None = None
    """The columns of interactions that describe the item, such as `Description,UnitPrice`."""

    event_kind: KindName | None = None
    """The kind of every row, in a table without event names."""
    event_names: dict[str, tuple[KindName | Literal["skip"], Annotated[float, Field(ge=0)]]] = {}
    """The kind and weight of unusual event names: `wink:view,share:bookmark:2,logout:skip`."""
    zero_is_unrated: bool = False
    """Read a rating of 0 as a view."""
    anonymous_ids: Names = []
    """User ids that stand for nobody, such as `NULL,guest`. Their rows are left out."""

    encoding: str | None = None
    """Of a text file, such as `cp1252`."""
    separator: Annotated[str, Field(pattern=r'^[^"\r\n\x00]{1,4}$')] | None = None
    """Divides the cells of a text file."""
    quotes: bool | None = None
    """False if quotes are ordinary characters, and never enclose a cell."""
    header: bool | Annotated[int, Field(ge=1, le=1000)] | list[str] | None = None
    """`true`, `false`, the header's line, or names for the columns: `id,title,genres`."""
    sheet: str | None = None
    """The sheet of a workbook."""
    member: str | None = None
    """The file within a zip archive."""

    date_format: Annotated[str, Field(min_length=1, max_length=60)] | None = None
    """Such as `DD/MM/YYYY`, `%m/%d/%y %H:%M`, `seconds` or `milliseconds`."""
    day_first: bool | None = None
    """Whether 01/02/2024 is the first of February. Without it, a day above 12 must show which."""
    decimal_mark: Literal[".", ","] | None = None
    """Whether 1,200 is 1200 (`.`) or 1.2 (`,`). Without it, other cells must show which."""

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), "utf-8" if encoding is None else encoding)
        except (LookupError, ValueError):
            raise ValueError("Not a known encoding; try utf-8, utf-16 or cp1252") from None
        return encoding

    @field_validator("separator", mode="before")
    @classmethod
    def _parse_separator(cls, separator: Any) -> Any:
        if separator == "":
            raise ValueError("It is empty. In a URL, write a semicolon as %3B")
        return _SEPARATOR_NAMES.get(str(separator), separator)

    @field_validator("header", mode="before")
    @classmethod
    def _parse_header(cls, header: Any) -> Any:
        if type(header) not in (str, int):
            return header
        word = str(header).strip().lower()
        if word in ("true", "yes", "false", "no", "none", "0"):
            return word in ("true", "yes")
        if word.isdecimal() and int(word) <= 1000:
            return int(word)
        if "," not in word:
            raise ValueError("Give true, false, a line up to 1000, or names such as id,title")
        return _split(header)

    @field_validator("event_names", mode="before")
    @classmethod
    def _parse_event_names(cls, names: Any) -> Any:
        if isinstance(names, str):
            return dict(_event_name(entry) for entry in _split(names))
        if isinstance(names, dict):
            return {name: (to, 1) if isinstance(to, str) else to for name, to in names.items()}
        return names

    @field_validator("date_format")
    @classmethod
    def _check_date_format(cls, date_format: str | None) -> str | None:
        if date_format:
            check_date_format(date_format)
        return date_format


EVENT_OPTIONS = (
    *("value_column", "timestamp_column", "type_column", "session_column", "property_columns"),
    *("event_kind", "event_names", "zero_is_unrated", "anonymous_ids"),
)


def _event_name(entry: str) -> tuple[str, tuple[str, str]]:
    parts = [part.strip() for part in entry.split(":")]
    weight = parts.pop() if parts[-1].replace(".", "").isdecimal() else "1"
    if len(parts) < 2:
        raise ValueError("Give each name its kind, and perhaps a weight: wink:view,share:cart:2")
    return ":".join(parts[:-1]), (parts[-1], weight)
