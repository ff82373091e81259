"""Choosing a property's type from its column's name and cells.

Where a type has to fit every cell, the whole column is checked. What is a matter of judgement,
such as whether commas divide tags or clauses, is decided on cells drawn from all over it.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recengine.data import cells
from recengine.data.cells import CellError, matches, share, without_placeholders
from recengine.data.date_formats import EPOCH_UNITS, date_pattern
from recengine.data.properties import PropertyType
from recengine.data.property_cells import (
    LIST,
    URL,
    Notation,
    as_members,
    as_property,
    bare_numbers,
    find_set_separator,
    is_list,
    split_numbers,
    split_urls,
)
from recengine.data.property_names import words_of

_SAMPLE_CELLS = 5_000
_MOST = 0.9

_WHOLE = r"^-?\d+$"
_NUMERIC = r"^-?\p{Sc}?\s?[+-]?[.,]?\d[\d.,'\s\p{Zs}]*([eE][+-]?\d+)?\s?[%\p{Sc}]?$"
_CODE = r"^(-?0\d|\+\d{7,}$)"
_DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?\.?[- ]\pL{3,}\.?[- ](\d\d)?\d\d|[A-Z][a-z]+ \d\d?, \d{4})([T ,].{0,30})?$"
)
_EPOCH_OR_COMPACT_DATE = r"^(\d{9,19}(\.\d*)?|(19|20)\d\d[01]\d[0-3]\d)$"
_SPREADSHEET_DAY = r"^[3-5]\d{4}(\.\d+)?$"
_IMAGE_FILE = r"(?i)\.(jpe?g|png|gif|webp|avif)($|[?#&/])"
_BOOLEAN_WORDS = ({"true", "false"}, {"yes", "no"}, {"y", "n"}, {"t", "f"})

_CODE_NAMES = {"zip", "zipcode", "postcode", "postal", "phone", "isbn", "ean", "upc", "gtin", "sku"}
_CODE_NAMES |= {"barcode"}
_TIME_NAMES = {"timestamp", "date", "datetime", "time", "at", "ts", "created", "updated"}
_TIME_NAMES |= {"published", "released", "modified"}
_DATE_NAMES = _TIME_NAMES - {"time", "ts"}
_IMAGE_NAMES = {"image", "img", "photo", "picture", "poster", "thumbnail", "thumb", "cover"}
_SET_NAMES = {"tags", "genres", "categories", "keywords", "labels", "topics", "interests", "ids"}
_SET_NAMES |= {"authors", "actors", "colors", "colours", "sizes", "languages", "skills"}
_PROSE_NAMES = {"title", "name", "description", "summary", "text", "abstract", "overview", "plot"}
_PROSE_NAMES |= {"body", "bio", "address", "headline", "comment", "review"}


@dataclass(frozen=True)
class Inferred:
    type: PropertyType
    misfit: tuple[PropertyType, CellError] | None = None
    """For a string: the type that the column resembles, and a cell that rules it out."""
    doubt: str | None = None


def infer_type(name: str, column: pa.Array, notation: Notation, images: bool) -> Inferred:
    words = words_of(name)
    if is_list(column):
        return Inferred(_list_type(words, column, images))
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return Inferred("timestamp")
    text = without_placeholders(cells.as_text(column))
    if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        return Inferred("timestamp" if _are_epochs(words, text) else "double")
    try:
        likely = _likely_type(words, text.drop_null(), notation, images)
    except CellError:  # a cell that was tried as a list is not one
        return Inferred("string")
    try:
        if likely != "string":
            as_property(column, likely, notation)
    except CellError as error:
        return Inferred("string", (likely, error))
    if likely == "double" and not notation.decimal_mark and cells.may_group_by_point(text):
        return Inferred(likely, doubt=cells.POINT_DOUBT)
    return Inferred(likely)


def _likely_type(
    words: list[str], text: pa.Array, notation: Notation, images: bool
) -> PropertyType:
    if not len(text):
        return "string"
    sample, separator = _sample(text), notation.separator
    named_as_set = bool(_SET_NAMES.intersection(words[-1:]))
    if _are_booleans(sample):
        return "boolean"
    if _are_dates(sample, notation.date_format) or _are_epochs(words, sample):
        return "timestamp"
    if share(matches(sample, LIST)) >= _MOST:
        return _written_list_type(words, text, images)
    if share(matches(sample, URL)) >= _MOST:
        urls = as_members(text, partial(split_urls, separator=separator)).flatten()
        if images and _are_images(words, urls):
            return "image" if len(urls) <= len(text) else "imageList"
        return "string"
    if share(matches(pc.utf8_normalize(sample, "NFKC"), _NUMERIC)) >= _MOST and not (
        named_as_set and share(pc.match_substring(sample, separator or ","))
    ):
        return _number_type(words, text, notation.decimal_mark)
    if _PROSE_NAMES.intersection(words[-1:]):
        return "string"
    return "set" if _are_sets(sample, separator, named_as_set) else "string"


def _sample(text: pa.Array) -> pa.Array:
    if len(text) <= _SAMPLE_CELLS:
        return text
    return text.take(np.random.default_rng(0).choice(len(text), _SAMPLE_CELLS, replace=False))


def _are_booleans(text: pa.Array) -> bool:
    """One word alone proves little: F may be a gender, and NO a country."""
    found = set(pc.utf8_lower(text).unique().to_pylist())
    return found in _BOOLEAN_WORDS or found in ({"true"}, {"false"}, {"yes"})


def _are_dates(text: pa.Array, date_format: str | None) -> bool:
    has_pattern = date_format and date_format not in EPOCH_UNITS
    patterns = [_DATE, date_pattern(date_format)] if date_format and has_pattern else [_DATE]
    return any(share(matches(text, pattern)) >= _MOST for pattern in patterns)


def _are_epochs(words: list[str], text: pa.Array) -> bool:
    if _DATE_NAMES.intersection(words[-1:]) and share(matches(text, _SPREADSHEET_DAY)) == 1:
        return True
    return bool(_TIME_NAMES.intersection(words)) and (
        share(matches(text, _EPOCH_OR_COMPACT_DATE)) >= _MOST
    )


def _are_images(words: list[str], members: pa.Array) -> bool:
    urls = _sample(members)
    is_named = any(word.removesuffix("s").removesuffix("url") in _IMAGE_NAMES for word in words)
    return share(matches(urls, URL)) >= _MOST and (
        is_named or share(matches(urls, _IMAGE_FILE)) > 0.5
    )


def _number_type(words: list[str], text: pa.Array, decimal_mark: str | None) -> PropertyType:
    if _CODE_NAMES.intersection(words[-2:] if words[-1:] == ["code"] else words[-1:]):
        return "string"
    numbers = bare_numbers(text, decimal_mark)
    if share(matches(numbers, _CODE)):
        return "string"
    has_fractions = share(matches(numbers, r"\d[.,eE]|^-?\.\d")) > 0
    # A double would round the digits of a long code.
    return "double" if has_fractions and not share(matches(numbers, r"^-?\d{17,}$")) else "int"


def _written_list_type(words: list[str], text: pa.Array, images: bool) -> PropertyType:
    sample = _sample(text)
    if not share(matches(sample, r"['\"]")):
        return "vector" if _are_vectors(words, split_numbers(text)) else "set"
    try:
        members = as_members(sample, partial(split_urls, separator=None)).flatten()
    except CellError:
        return "set"
    return "imageList" if images and _are_images(words, members) else "set"


def _list_type(words: list[str], lists: pa.Array, images: bool) -> PropertyType:
    member_type = lists.type.value_type
    if pa.types.is_floating(member_type) or pa.types.is_integer(member_type):
        return "vector" if _are_vectors(words, lists) else "set"
    members = cells.as_text(_sample(lists).flatten())
    return "imageList" if images and _are_images(words, members) else "set"


def _are_vectors(words: list[str], lists: pa.Array) -> bool:
    """Lists of differing lengths are sets, unless they are fractions and only a few differ."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    lengths = lengths[lengths > 0]
    if not len(lengths) or np.median(lengths) < 2 or _SET_NAMES.intersection(words[-1:]):
        return False
    members = cells.as_text(_sample(_sample(lists).flatten()))
    are_whole = share(matches(members, _WHOLE)) == 1
    return bool(np.mean(lengths == np.median(lengths)) >= (1 if are_whole else _MOST))


def _are_sets(text: pa.Array, given_separator: str | None, named_as_set: bool) -> bool:
    """Tags are short and recur in other company. Clauses and the halves of a title do not."""
    separator = given_separator or find_set_separator(text)
    divided = text.filter(pc.match_substring(text, separator or "|"))
    if not len(divided):
        return named_as_set and _are_short(text)
    if named_as_set:
        return True
    lists = as_property(divided, "set", Notation(separator))
    members = lists.flatten()
    if not _are_short(members) or share(matches(divided, r"[.!?]$")) > 0.5:
        return False
    is_common = len(divided) >= len(text) / 5
    is_tight_bar = separator == "|" and not share(matches(divided, r"\s\|\s")) > 0.5
    if is_common and (given_separator or is_tight_bar):
        return True
    if separator == "," and not (is_common and _lengths_vary(lists, text)):
        return False  # such as "Acme, Inc." or "Austen, Jane"
    counted = as_property(text.unique(), "set", Notation(separator)).flatten().value_counts()
    recurring = counted.field("values").filter(pc.greater(counted.field("counts"), 1))
    return share(pc.is_in(members, recurring)) > 0.6


def _are_short(members: pa.Array) -> bool:
    return share(pc.less(pc.count_substring(members, " "), 3)) >= 0.75


def _lengths_vary(divided_lists: pa.Array, text: pa.Array) -> bool:
    return len(divided_lists) < len(text) or len(pc.list_value_length(divided_lists).unique()) > 1
