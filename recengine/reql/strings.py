"""Operations on columns of strings."""

import math
import re
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recengine.arrays import Array, offsets_of
from recengine.reql import limits
from recengine.reql.columns import (
    Column,
    Scalars,
    Texts,
    broadcast,
    from_arrow,
    from_list,
    is_null,
    per_row,
    size_of,
    spread,
)
from recengine.reql.conversions import as_numbers, as_texts, truth
from recengine.reql.errors import ReqlError
from recengine.reql.types import BOOLEAN, INT, STRING, Type

_PARTS = Type("array", STRING)
_EMPTY = pa.scalar("", pa.large_string())
_COUNTED_REPEAT = re.compile(r"\{(?:[0-9]{1,4},)?([0-9]{1,4}),?\}")
_MOST_REPEATS = 1000  # RE2 refuses a pattern whose nested counts multiply to more


def compare(test: Callable[[pa.Array, pa.Array], pa.Array], left: Texts, right: Texts) -> Array:
    """False where either is null."""
    if _is_one_string(right):
        return left.test_words(lambda words: test(words, _only_word(right)))
    if _is_one_string(left):
        return right.test_words(lambda words: test(_only_word(left), words))
    if 1 in (len(left), len(right)):
        return np.zeros(1, bool)
    return truth(from_arrow(test(left.to_arrow(), right.to_arrow()), BOOLEAN))


def join(left: Texts, right: Texts) -> Column:
    size = size_of(left, right)
    limits.check_text((left.byte_lengths() + right.byte_lengths()).sum())
    parts = [as_texts(broadcast(side, size)).to_arrow() for side in (left, right)]
    return from_arrow(pc.binary_join_element_wise(*parts, _EMPTY), STRING)


def contains(texts: Texts, parts: Texts) -> Array:
    if _is_one_string(parts):
        part = _only_word(parts).as_py()
        return texts.test_words(lambda words: pc.match_substring(words, part))
    if len(parts) == 1:
        return np.zeros(1, bool)
    return truth(per_row(str.__contains__, BOOLEAN, texts, parts))


def matches(texts: Texts, patterns: Texts) -> Array:
    """Whether each string has a match of its regular expression anywhere in it."""
    if _is_one_string(patterns):
        return texts.test_words(partial(_search, _only_word(patterns).as_py()))
    size = size_of(texts, patterns)
    found = np.zeros(size, bool)
    texts, codes = as_texts(broadcast(texts, size)), spread(patterns.values, size)
    codes = np.where(is_null(patterns), -1, codes)
    for code in np.unique(codes[codes >= 0]):
        rows = np.flatnonzero(codes == code)
        found[rows] = texts.take(rows).test_words(partial(_search, patterns.words[code].as_py()))
    return found


def lengths(texts: Texts) -> Scalars:
    return as_numbers(texts.map_words(pc.utf8_length, INT))


def upper(column: Column) -> Column:
    return as_texts(column).map_words(pc.utf8_upper, STRING)


def lower(column: Column) -> Column:
    return as_texts(column).map_words(pc.utf8_lower, STRING)


def split(column: Column, separator: Column) -> Column:
    """An empty separator gives the characters."""
    texts, separators = as_texts(column), as_texts(separator)
    longest = lengths(separators).values.max(initial=0)
    limits.check(longest, limits.MAX_SEPARATOR_CHARACTERS, "characters in a separator")
    if _is_one_string(separators) and (mark := _only_word(separators).as_py()):
        limits.check_elements(pc.count_substring(texts.trimmed().words, mark).to_numpy().sum())
        return texts.map_words(lambda words: pc.split_pattern(words, mark), _PARTS)
    limits.check_elements(spread(texts.byte_lengths(), size_of(texts, separators)).sum())
    return per_row(
        lambda text, mark: text.split(mark) if mark else list(text), _PARTS, texts, separators
    )


def character(texts: Texts, index: Scalars) -> Column:
    return per_row(
        lambda text, at: text[at] if -len(text) <= at < len(text) else None, STRING, texts, index
    )


def substring(texts: Texts, start: Scalars, stop: Scalars) -> Column:
    if len(start) != 1 or len(stop) != 1:
        return per_row(lambda text, first, last: text[first:last], STRING, texts, start, stop)
    if is_null(start)[0] or is_null(stop)[0]:
        return from_list([None], STRING)
    # Arrow does arithmetic on the bounds, which the largest integers overflow.
    first, last = (int(np.clip(bound.values[0], -(2**31), 2**31)) for bound in (start, stop))
    return texts.map_words(lambda words: pc.utf8_slice_codeunits(words, first, last), STRING)


def _is_one_string(texts: Texts) -> bool:
    return len(texts) == 1 and not is_null(texts)[0]


def _only_word(texts: Texts) -> pa.Scalar:
    return texts.words[texts.values[0]]


def _search(pattern: str, words: pa.Array) -> pa.Array:
    """RE2 takes at worst a step for each byte and pattern position, and cannot be interrupted.

    So the words go to it in batches of bounded steps, with a look at the clock before each.
    """
    limits.check(len(pattern), limits.MAX_PATTERN_CHARACTERS, "characters in a regular expression")
    repeats = math.prod(max(int(count), 1) for count in _COUNTED_REPEAT.findall(pattern))
    steps = pc.binary_length(words).to_numpy() * (len(pattern) * min(repeats, _MOST_REPEATS))
    limits.check(
        steps.max(initial=0), limits.MAX_PATTERN_STEPS, "steps to match one string to this pattern"
    )
    batches = offsets_of(steps)[:-1] // (limits.MAX_PATTERN_STEPS // 4)
    edges = [0, *(np.flatnonzero(np.diff(batches)) + 1), len(words)]
    found = []
    try:
        # Arrow compiles nothing for no words, and a wrong pattern must be reported even then.
        pc.match_substring_regex(_EMPTY, pattern)
        for start, end in limits.timed(pairwise(edges)):
            found.append(pc.match_substring_regex(words[start:end], pattern))
    except pa.ArrowInvalid as error:
        raise ReqlError(f"{str(error)[:200]}.") from None
    return pa.concat_arrays(found)
