"""Finding the header among the first rows of a text file or a sheet, or that there is none."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from recengine.data.questions import UnclearError, listed
from recengine.data.read_options import ReadOptions
from recengine.data.sources.base import Merit, Source

Top: TypeAlias = list[tuple[int, list[str]]]
"""The first rows that are not blank, each with its line."""

SEARCHED_ROWS = 60

_KNOWN_NAMES = 2
_NO_NUMBER = ("NA", "N/A", "NAN", "NULL", "NONE", "\\N", "-")
_NUMBER = re.compile(r"[+-]?\d[\d.,:/ TZ+-]*")


@dataclass(frozen=True)
class Header:
    names: list[str]
    body: int
    """Where in the top rows the data starts."""
    is_present: bool
    merit: int = 0
    is_certain: bool = True


def rows_to_search(options: ReadOptions) -> int:
    return SEARCHED_ROWS + (options.header if type(options.header) is int else 0)


def find_header(top: Top, merit: Merit, options: ReadOptions) -> Header:
    rows, wanted = [cells for _, cells in top], options.header
    if type(wanted) is int:
        index = next((n for n, (line, _) in enumerate(top) if line == wanted), None)
        if index is None:
            raise UnclearError(f"header is {wanted}, but no row starts on that line.", "header")
        return _present(rows, index, merit)

    width = Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0][0]
    first = next((n for n, row in enumerate(rows) if _filled(row) >= min(width, 2)), 0)
    if isinstance(wanted, list):
        is_replaced = _is_header(rows[first:]) is True or _is_known(rows[first], merit)
        names = wanted + _numbered(width)[len(wanted) :]
        return Header(names, first + is_replaced, is_replaced)
    if wanted is False:
        return Header(_numbered(width), first, False)

    known = max(
        (_present(rows, index, merit) for index in _possible_headers(rows, width)),
        key=lambda header: (header.merit, len(header.names) >= width),
        default=None,
    )
    if known and known.merit >= _KNOWN_NAMES:
        return known
    wide = next((n for n in range(first, len(rows)) if _is_full(rows[n], width)), first)
    is_header = wanted or _is_header(rows[wide:])
    if is_header is False:
        return Header(_numbered(width), first, False)
    header = _present(rows, wide, merit)
    return Header(header.names, header.body, True, header.merit, bool(is_header))


def adopt(header: Header, top: Top, source: Source) -> list[str]:
    """Record the header in the source's report, and return its names."""
    named = [name for option, name in source.options if option.endswith("_column") and name]
    if not header.is_certain and any(name.isdecimal() for name in named):
        raise UnclearError(
            f"The row {listed(header.names)} could be the header or data. Say which with "
            "header=true or header=false.",
            "header",
            ["true", "false"],
        )
    given, width = source.options.header, max(len(cells) for _, cells in top)
    if isinstance(given, list) and len(given) > width:
        raise UnclearError(
            f"header has {len(given)} names, but the rows have {width} cells, such as "
            f"{listed(top[-1][1])}. Give one name for each cell.",
            "header",
        )
    source.description["header"] = header.is_present and top[header.body - 1][0]
    above = np.array([line for line, _ in top[: header.body - header.is_present]])
    source.findings.apply("titleRows", "Rows above the table were passed over.", numbers=above)
    return header.names


def _present(rows: list[list[str]], index: int, merit: Merit) -> Header:
    names, body = rows[index], rows[index + 1 :]
    # Some programs end every row but the header with a separator.
    if body and all(len(row) == len(names) + 1 and not row[-1] for row in body):
        names = [*names, ""]
    return Header(names, index + 1, True, merit(names))


def _is_known(row: list[str], merit: Merit) -> bool:
    return merit(row) >= _KNOWN_NAMES and not any(_NUMBER.fullmatch(cell) for cell in row)


def _numbered(width: int) -> list[str]:
    return [f"column{number}" for number in range(1, width + 1)]


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _is_full(row: list[str], width: int) -> bool:
    return len(row) >= width and _filled(row) > width / 2


def _possible_headers(rows: list[list[str]], width: int) -> list[int]:
    """A row of data may hold a word such as Book or Customer, and is no header for that."""
    possible, full_rows = [], 0
    for index, row in enumerate(rows):
        has_numbers = any(_NUMBER.fullmatch(cell) for cell in row)
        if not has_numbers or (not full_rows and _is_header(rows[index:])):
            possible.append(index)
        full_rows += _is_full(row, width)
        if full_rows > (3 if width > 2 else 10):
            break
    return possible


def _is_header(rows: list[list[str]]) -> bool | None:
    """Whether the first row is unlike those below it, if they show that."""
    first, verdict = rows[0], None
    for column, cell in enumerate(first):
        below = [row[column] for row in rows[1:] if column < len(row) and row[column]]
        if not cell:
            continue
        has_digit = any(map(str.isdecimal, cell))
        if below and not has_digit and all(_NUMBER.fullmatch(other) for other in below):
            if cell.upper() not in _NO_NUMBER:
                return True
        elif _NUMBER.fullmatch(cell) or cell in below:
            verdict = False
    return verdict
