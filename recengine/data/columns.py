"""Finding which column of a table plays which role."""

import re
import unicodedata
from collections.abc import Mapping

from recengine.data.questions import UnclearError, listed
from recengine.data.read_options import ReadOptions


def plain_name(name: str) -> str:
    """One spelling for `Customer ID`, `customerId` and `customer_id`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name)).lower()


RATING_NAMES = re.compile(r"(user|book|movie|product|item|star|review)?(ratings?|stars)(value)?")
QUANTITY_NAMES = re.compile(r"(order|item|lineitem|product)?(quantity|qty|units)(ordered|sold)?")
COUNT_NAMES = re.compile(
    r"value|weight|amount|(play|view|click|listen|event)?(count|cnt)|plays|views|clicks"
)

_PEOPLE = "user|customer|visitor|member|client|buyer|account|shopper|reviewer|cust"
_THINGS = "item|product|article|sku"
_KEY = "(id|no|nr|number|code|key|uuid)"
_EVENTS = "event|order|invoice|purchase|transaction|interaction|rating|review|view|click|visit"
_DONE = "created|occurred|ordered|purchased|rated|reviewed|viewed|clicked|played|watched"
_TIME = "(timestamp|datetime|time|date|ts)"
_UNIT = "(utc|gmt|ms|s|millis|seconds|unix|epoch|iso)?"

# For each role, the names that are sure, and then those that do only where no sure one is.
_USUAL_NAMES = {
    role: [re.compile(pattern) for pattern in patterns]
    for role, patterns in {
        "user": [f"({_PEOPLE}){_KEY}|id({_PEOPLE})|uid", f"{_PEOPLE}|username|userpseudoid"],
        "item": [f"({_THINGS}){_KEY}|id({_THINGS})|{_THINGS}|stockcode|isbn(10|13)?|asin|iid"],
        "value": [
            f"{RATING_NAMES.pattern}|{QUANTITY_NAMES.pattern}",
            f"{COUNT_NAMES.pattern}|score",
        ],
        "timestamp": [
            f"(unix|epoch)?(({_EVENTS})?{_TIME}|({_DONE})(at|on|{_TIME})){_UNIT}",
            "when|created|epoch|tdat",
        ],
        "type": [
            "(event|action|interaction|behaviou?r|activity)(type|name|kind)",
            "event|action|interaction|behaviou?r|activity",
            "type|kind",
        ],
        "session": [f"(user)?session{_KEY}?|visitid"],
    }.items()
}
_OTHER_THINGS = re.compile("movie|film|book|song|track|video|game|artist|(item|product)name")
_NO_ITEMS = re.compile(
    f"({_EVENTS}|{_PEOPLE}|session|row|line|record|log|store|shop|category|brand|device|request|)u?u?id"
)
_ENDING_IN_ID = re.compile(r".*(paid|valid|grid|void|liquid|hybrid|android|solid|fluid|rapid)")
_DESCRIBING = re.compile(
    f"({_THINGS}|movie|book|lineitem)(name|type|url)|({_THINGS}|movie|book|lineitem)?"
    "(description|title|(unit|list)?price|category(id|code|name)?|categories|subcategory|brand"
    "|genres?|tags|colou?r|author|artist|manufacturer|image(url)?)"
)
_USABLE_EXAMPLE = "header=user,item,rating,timestamp"


def is_id_name(name: str) -> bool:
    plain = plain_name(name)
    if not plain.endswith("id") or re.search(r"[,;|\t]", name):  # a row that was not divided
        return False
    is_own_word = re.search(r"[\W_](?i:id)\W*$|[a-z]I[dD]$", name)
    return bool(is_own_word) or not (name.istitle() or _ENDING_IN_ID.fullmatch(plain))


def _named(options: ReadOptions) -> dict[str, str]:
    names = {role: getattr(options, f"{role}_column") for role in _USUAL_NAMES}
    return {role: name for role, name in names.items() if name is not None}


def header_merit(names: list[str], options: ReadOptions) -> int:
    """How many roles these names could fill, were they the header."""
    plain = {plain_name(name) for name in names}
    named = {role: name for role, name in _named(options).items() if name and not name.isdecimal()}
    filled = {role for role, name in named.items() if plain_name(name) in plain}
    for role, patterns in _USUAL_NAMES.items():
        if any(pattern.fullmatch(name) for pattern in patterns for name in plain):
            filled.add(role)
    if sum(map(is_id_name, names)) > 1 and filled & {"user", "session"}:
        filled.add("item")
    return len(filled)


def find_roles(names: list[str], options: ReadOptions) -> dict[str, int]:
    """The position of the column for each role that the table has.

    Naming a column "" leaves its role empty. With no user column, the session is the user. The
    role `clock` is the time of day, where that has a column beside the date's.
    """
    named = _named(options)
    roles = {role: find_named(names, name, f"{role}Column") for role, name in named.items() if name}
    if options.event_kind and "type" not in roles:
        named["type"] = ""
    for role, patterns in _USUAL_NAMES.items():
        for pattern in patterns if role not in named else ():
            if role not in roles:
                roles |= _only(role, _matching(pattern, names, roles), names)
    if "user" not in roles and "session" in roles:
        roles["user"] = roles["session"]
    if "user" in roles and "item" not in roles and "item" not in named:
        ids = [n for n in _unused(names, roles) if is_id_name(names[n])]
        ids = [n for n in ids if not _NO_ITEMS.fullmatch(plain_name(names[n]))]
        roles |= _only("item", ids or _matching(_OTHER_THINGS, names, roles), names)
    for role in ("user", "item"):
        if role not in roles:
            raise no_such_column(f"No {role} column", f"{role}Column", names, _USABLE_EXAMPLE)
    if roles["user"] == roles["item"]:
        raise UnclearError(
            "userColumn and itemColumn must name different columns.", "itemColumn", names
        )
    return roles


def describing_columns(
    names: list[str], roles: Mapping[str, int], options: ReadOptions
) -> list[int]:
    """The columns of interactions that say something about the item."""
    if options.property_columns is None:
        return _matching(_DESCRIBING, names, roles)
    found = (find_named(names, name, "propertyColumns") for name in options.property_columns)
    return list(dict.fromkeys(found))


def no_such_column(missing: str, option: str, names: list[str], example: str) -> UnclearError:
    if names[:1] == ["column1"]:
        message = (
            f"{missing} was found, since the file has no header. Name its {len(names)} columns in "
            f"their order, as in {example}, or give a position from 1 with {option}."
        )
    else:
        message = (
            f"{missing} was found among {listed(names)}. Name it with {option} or, if these are "
            f"no names, name all columns, as in {example}."
        )
    return UnclearError(message, option, names)


def find_named(names: list[str], name: str, option: str) -> int:
    """The column with this name, or else at this position from 1."""
    exact = [n for n, found in enumerate(names) if found == name]
    matches = exact or [n for n, found in enumerate(names) if plain_name(found) == plain_name(name)]
    if not matches and name.isdecimal() and 1 <= int(name[:9]) <= len(names):
        return int(name) - 1
    if len(matches) != 1:
        problem = "several columns have" if matches else "no column has"
        raise UnclearError(
            f"{option} is {name!r}, but {problem} that name. The columns are {listed(names)}; "
            "a position from 1 will do too.",
            option if option.isalpha() else "types",
            _choices(matches or list(range(len(names))), names),
        )
    return matches[0]


def _choices(columns: list[int], names: list[str]) -> list[str]:
    return [names[n] if names[n] and names.count(names[n]) == 1 else str(n + 1) for n in columns]


def _unused(names: list[str], roles: Mapping[str, int]) -> list[int]:
    return [n for n in range(len(names)) if n not in roles.values()]


def _matching(pattern: re.Pattern[str], names: list[str], roles: Mapping[str, int]) -> list[int]:
    """Beside `product_id`, `product` is the product's name and not a second candidate."""
    plain = {
        n: plain_name(re.sub(r"\(.*\)|\[.+\]$", "", names[n]) or names[n])
        for n in _unused(names, roles)
    }
    matches = {n: name for n, name in plain.items() if pattern.fullmatch(name)}
    if pattern is _DESCRIBING:
        return list(matches)
    return [n for n, name in matches.items() if f"{name}id" not in matches.values()]


def _clock(date: int, others: list[int], names: list[str]) -> dict[str, int]:
    name = plain_name(names[date])
    clocks = [n for n in others if plain_name(names[n]) in (name.replace("date", "time"), "time")]
    return {"clock": clocks[0]} if name.endswith("date") and len(clocks) == 1 else {}


def _only(role: str, matches: list[int], names: list[str]) -> dict[str, int]:
    if role == "timestamp" and len(matches) == 2:
        for date, other in (matches, matches[::-1]):
            if clock := _clock(date, [other], names):
                return {role: date} | clock
    if len(matches) > 1:
        raise UnclearError(
            f"Each of {listed([names[n] for n in matches])} could be the {role} column. "
            f"Choose one with {role}Column. The columns are {listed(names)}.",
            f"{role}Column",
            _choices(matches, names),
        )
    return {role: matches[0]} if matches else {}
