"""A caller's `dateFormat`, as a pattern that picks a time's parts out of a cell."""

import re

EPOCH_UNITS = {"seconds": 1e6, "milliseconds": 1e3, "microseconds": 1.0}

_PARTS = {
    "%Y": r"(?P<year>\d{4})",
    "%y": r"(?P<short_year>\d\d)",
    "%m": r"(?P<month>\d\d?)",
    "%b": r"(?P<month>\pL+)\.?",
    "%d": r"(?P<day>\d\d?)",
    "%H": r"(?P<hour>\d\d?)",
    "%M": r"(?P<minute>\d\d)",
    "%S": r"(?P<second>\d\d)",
    "%f": r"(?P<fraction>\d+)",
    "%p": r"(?P<half>[AaPp][Mm])",
    "%z": r"(?P<zone>Z|UTC|GMT|[+-][\d:]+)",
    "%a": r"\pL+",
}
_SAME_AS = {"%B": "%b", "%I": "%H", "%A": "%a", "%Z": "%z", "%e": "%d"}
_LETTERS = {"yyyy": "%Y", "yy": "%y", "mmmm": "%b", "mmm": "%b", "mm": "%m", "m": "%m"}
_LETTERS |= {"dd": "%d", "d": "%d", "hh": "%H", "h": "%H", "sss": "%f", "ss": "%S", "a": "%p"}
_LETTERS |= {"z": "%z"}


def date_pattern(date_format: str) -> str:
    """A format without a time of day leaves that to the usual rules, as the group `rest`."""
    tokens = _tokens(date_format)
    pattern = "".join(_PARTS.get(token) or re.escape(token) for token in tokens)
    return f"^{pattern}$" if "%H" in tokens else rf"^{pattern}(?:[ ,T]+(?P<rest>.*))?$"


def check_date_format(date_format: str) -> None:
    if date_format in EPOCH_UNITS:
        return
    tokens = [token for token in _tokens(date_format) if token.startswith("%")]
    parts = [{"%y": "%Y", "%b": "%m"}.get(token, token) for token in tokens]
    if not {"%Y", "%m", "%d"} <= set(parts) <= set(_PARTS) or len(set(parts)) < len(parts):
        raise ValueError(
            "Give the day, month and year once each, as in DD/MM/YYYY or %m/%d/%y %H:%M, "
            f"or one of {', '.join(EPOCH_UNITS)}"
        )


def _tokens(date_format: str) -> list[str]:
    """
    >>> "".join(_tokens("dd.MM.yy HH:mm"))
    '%d.%m.%y %H:%M'
    """
    if "%" in date_format:
        found = re.findall(r"%.?|.", date_format.replace("%-", "%"))
        return [_SAME_AS.get(token, token) for token in found]
    tokens: list[str] = []
    for letters in re.findall(f"(?i){'|'.join(_LETTERS)}|[^']", date_format):
        token = _LETTERS.get(letters.lower(), letters)
        tokens.append("%M" if token == "%m" and "%H" in tokens[-2:] else token)
    return tokens
