"""Recombee's rule for property names, and names that follow it for a table's columns."""

import re
import unicodedata
import zlib
from collections.abc import Collection
from typing import Literal, TypeAlias

from recengine.data.columns import plain_name
from recengine.errors import InvalidInputError

Entity: TypeAlias = Literal["item", "user"]

_MAX_LENGTH = 63
_FORBIDDEN = re.compile(r"[^A-Za-z0-9_:-]+")


def check_property_name(name: str, entity: Entity) -> None:
    if not 0 < len(name) <= _MAX_LENGTH or _FORBIDDEN.search(name):
        raise InvalidInputError(
            f"{name[:80]!r} cannot be a property's name. Use 1 to {_MAX_LENGTH} of the characters "
            "A-Z a-z 0-9 _ - and :."
        )
    if _is_reserved(name, entity):
        raise InvalidInputError(f"{name!r} stands for the {entity}'s id. Choose another name.")


def property_names(headers: list[str], entity: Entity, declared: Collection[str]) -> list[str]:
    """A distinct, valid name for each header. `Unit Price` finds a declared `unit_price`.

    >>> property_names(["Unit Price", "Název", "ID", "size", "size"], "item", [])
    ['Unit_Price', 'Nazev', 'ID_', 'size', 'size_2']
    """
    wanted = [_valid_name(header, entity) for header in headers]
    unclaimed = {plain_name(name): name for name in declared if name not in wanted}
    wanted = [
        name if name in declared else unclaimed.get(plain_name(name), name) for name in wanted
    ]
    names: dict[str, int] = {}
    # A header that is already a valid name keeps it, wherever it stands.
    for column in sorted(range(len(headers)), key=lambda n: wanted[n] != headers[n]):
        name, number = wanted[column], 1
        while name in names or (number > 1 and name in wanted):
            number += 1
            name = f"{wanted[column][: _MAX_LENGTH - 5]}_{number}"
        names[name] = column
    return sorted(names, key=names.__getitem__)


def words_of(name: str) -> list[str]:
    """
    >>> words_of("mainImageURL_2")
    ['main', 'image', 'url', '2']
    """
    return [word.lower() for word in re.findall(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def _is_reserved(name: str, entity: Entity) -> bool:
    return name.lower() in ("id", f"{entity}id")


def _valid_name(header: str, entity: Entity) -> str:
    letters = "".join(
        letter
        for letter in unicodedata.normalize("NFKD", header)
        if not unicodedata.combining(letter)
    )
    name = "_".join(part for part in _FORBIDDEN.split(letters) if part)
    if not 0 < len(name) <= _MAX_LENGTH or not plain_name(letters).isascii():
        # A checksum stands for what was lost, so the header gets the same name in every file.
        return f"{name[: _MAX_LENGTH - 9] or 'column'}_{zlib.crc32(header.encode()):08x}"
    return f"{name}_" if _is_reserved(name, entity) else name
