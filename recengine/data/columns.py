"""Finding which column of a table plays which role."""

import re
from collections.abc import Mapping

from recengine.data.feedback import Kind
from recengine.data.sources import ReadOptions
from recengine.errors import InvalidInputError


def plain_name(name: str) -> str:
    """One spelling for `Customer ID`, `customerId` and `customer_id`."""
    return re.sub(r"[\W_]", "", name).lower()


def _with_id(words: str) -> set[str]:
    return {word + suffix for word in words.split() for suffix in ("", "id")}


KIND_OF_VALUE = {
    **dict.fromkeys(["rating", "ratings", "stars", "starrating", "bookrating"], Kind.RATING),
    **dict.fromkeys(["quantity", "qty"], Kind.PURCHASE),
}

_USUAL_NAMES = {
    "user": _with_id("user customer visitor member client buyer account") | {"uid", "username"},
    "item": _with_id("item product article sku") | {"stockcode", "productcode", "isbn", "asin"},
    "value": {*KIND_OF_VALUE, "value", "weight", "count", "plays", "playcount", "amount"},
    "timestamp": {"timestamp", "time", "date", "datetime", "ts", "createdat", "eventtime"}
    | {"eventtimestamp", "eventdate", "invoicedate", "orderdate", "purchasedate", "unixtime"},
    "type": {"type", "kind", "event", "eventtype", "eventname", "action", "interactiontype"},
    "session": _with_id("session"),
}


def _named(options: ReadOptions) -> dict[str, str]:
    names = {role: getattr(options, f"{role}_column") for role in _USUAL_NAMES}
    return {role: name for role, name in names.items() if name is not None}


def header_merit(names: list[str], options: ReadOptions) -> int:
    """How many roles these names could fill, were they the header."""
    plain = {plain_name(name) for name in names}
    wanted = _USUAL_NAMES | {role: {plain_name(name)} for role, name in _named(options).items()}
    return sum(bool(plain & usual) for usual in wanted.values())


def find_roles(names: list[str], options: ReadOptions) -> dict[str, int]:
    """The position of the column for each role that the table has.

    Naming a column "" leaves its role empty. With no user column, the session is the user.
    """
    named = _named(options)
    roles = {role: find_named(names, name, f"{role}Column") for role, name in named.items() if name}
    for role, usual in _USUAL_NAMES.items():
        if role not in named:
            matches = [n for n in _unused(names, roles) if plain_name(names[n]) in usual]
            roles |= _only(role, matches, names)
    if "user" not in roles and "session" in roles:
        roles["user"] = roles["session"]
    if "user" in roles and "item" not in roles:
        ids = [n for n in _unused(names, roles) if plain_name(names[n]).endswith("id")]
        roles |= _only("item", ids, names)
    for role in ("user", "item"):
        if role not in roles:
            raise InvalidInputError(
                f"No {role} column was found among {listed(names)}. Name it with {role}Column, "
                "or add a header row such as user_id,item_id."
            )
    if roles["user"] == roles["item"]:
        raise InvalidInputError("userColumn and itemColumn must name different columns.")
    return roles


def find_named(names: list[str], name: str, option: str) -> int:
    exact = [n for n, found in enumerate(names) if found == name]
    matches = exact or [n for n, found in enumerate(names) if plain_name(found) == plain_name(name)]
    if len(matches) != 1:
        problem = "several columns have" if matches else "no column has"
        raise InvalidInputError(
            f"{option} is {name!r}, but {problem} that name. The columns are {listed(names)}."
        )
    return matches[0]


def listed(names: list[str], most: int = 30) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")


def _unused(names: list[str], roles: Mapping[str, int]) -> list[int]:
    return [n for n in range(len(names)) if n not in roles.values()]


def _only(role: str, matches: list[int], names: list[str]) -> dict[str, int]:
    if len(matches) > 1:
        raise InvalidInputError(
            f"Each of {listed([names[n] for n in matches])} could be the {role} column. "
            f"Choose one with {role}Column."
        )
    return {role: matches[0]} if matches else {}
