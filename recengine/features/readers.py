"""How each kind of property is read: as tokens, or as a few dense columns (thesis 3.3.2).

A reader is fitted on the training catalogue, and its fields are its stored form.
"""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recengine.arrays import Array, unit_rows
from recengine.data.properties import Properties, PropertyType
from recengine.features.tokens import TokenCounts, count_tokens
from recengine.features.words import guess_language, lemmas, split_words, stop_words

_NUMERIC: tuple[PropertyType, ...] = ("int", "double", "boolean", "timestamp")
_SAMPLED_VALUES = 500
_SAMPLED_WORDS = 2000
_MOST_DEVIATIONS = 4
_BANDS = 10
_BLOCK_ROWS = 8192


@dataclass(frozen=True, eq=False)
class Reader:
    reads: ClassVar[tuple[PropertyType, ...]]

    name: str

    def column(self, properties: Properties) -> pa.Array | None:
        """None if the property was deleted since training, or given a type of another kind."""
        return (
            properties.columns[self.name] if properties.types.get(self.name) in self.reads else None
        )


class TokenReader(Reader, ABC):
    @abstractmethod
    def count(self, column: pa.Array) -> TokenCounts: ...


class DenseReader(Reader, ABC):
    width: int

    @abstractmethod
    def fill(self, column: pa.Array, zeros: Array) -> None:
        """Write `width` values a row. A missing value stays zero, which is the mean."""


@dataclass(frozen=True, eq=False)
class Labels(TokenReader):
    """Each category or tag is a token, which belongs to its property."""

    reads = ("string", "set")

    def count(self, column: pa.Array) -> TokenCounts:
        return count_tokens(_as_lists(column), lambda label: [f"{self.name}={_folded(label)}"])


@dataclass(frozen=True, eq=False)
class Words(TokenReader):
    """Each lemma is a token, the same in every property."""

    reads = ("string", "set")

    language: str
    stop_words: list[str]

    def count(self, column: pa.Array) -> TokenCounts:
        ignored = frozenset(self.stop_words)
        pieces = column if pa.types.is_list(column.type) else pc.utf8_split_whitespace(column)
        return count_tokens(pieces, lambda piece: lemmas(_folded(piece), self.language, ignored))


@dataclass(frozen=True, eq=False)
class Bands(TokenReader):
    """The tenth of the catalogue that a number falls in, so that middling values can match too."""

    reads = _NUMERIC

    edges: Array

    def count(self, column: pa.Array) -> TokenCounts:
        values = _numbers(column)
        bands = pa.array(np.searchsorted(self.edges, values), mask=np.isnan(values))
        return count_tokens(_as_lists(bands.cast(pa.string())), lambda n: [f"{self.name}~{n}"])


@dataclass(frozen=True, eq=False)
class Number(DenseReader):
    """Standardised (eq. 3.1), once its tails are drawn in so that no outlier flattens the rest."""

    reads = _NUMERIC
    width = 1

    median: float
    spread: float
    mean: float = 0
    deviation: float = 1

    def standardised(self, values: Array) -> Array:
        with np.errstate(over="ignore"):
            damped = np.arcsinh((values - self.median) / self.spread)
        bounded = damped.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        scores: Array = (bounded - self.mean) / self.deviation
        return scores.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)

    def fill(self, column: pa.Array, zeros: Array) -> None:
        zeros[:, 0] = np.nan_to_num(self.standardised(_numbers(column)))


@dataclass(frozen=True, eq=False)
class Vector(DenseReader):
    """Its direction, less the catalogue's mean direction. One of another length counts as missing."""

    reads = ("vector",)

    width: int
    mean: Array
    deviation: float

    def fill(self, column: pa.Array, zeros: Array) -> None:
        for rows, directions in _directions(column, self.width):
            zeros[rows] = (directions - self.mean) / self.deviation


READERS: dict[str, type[Reader]] = {
    reader.__name__: reader for reader in (Labels, Words, Bands, Number, Vector)
}


def fit_readers(properties: Properties, language: str) -> Iterator[Reader]:
    """Image addresses get none: an image is read through the vector that it was embedded as."""
    for name, type_ in properties.types.items():
        column = properties.columns[name]
        if type_ in Words.reads:
            yield from _fit_text(name, column, language)
        elif type_ in Number.reads:
            yield from _fit_number(name, _numbers(column))
        elif type_ in Vector.reads:
            yield from _fit_vector(name, column)


def _fit_text(name: str, column: pa.Array, language: str) -> Iterator[Reader]:
    values = _as_lists(column).flatten().drop_null()
    if not len(values):
        return
    step = max(1, len(values) // _SAMPLED_VALUES)
    sample = [split_words(_folded(value)) for value in values[::step].to_pylist()]
    are_labels = pa.types.is_list(column.type) or 2 * len(values.unique()) <= len(values)
    if are_labels or max(map(len, sample)) <= 1:
        yield Labels(name)
    if not are_labels or max(map(len, sample)) > 1:
        if language == "auto":
            words = [word for some in sample for word in some]
            language = guess_language(words[:: max(1, len(words) // _SAMPLED_WORDS)])
        yield Words(name, language, sorted(stop_words(language)))


def _fit_number(name: str, values: Array) -> Iterator[Reader]:
    values = values[~np.isnan(values)]
    if not len(values):
        return
    yield Bands(name, np.unique(np.quantile(values, np.arange(1, _BANDS) / _BANDS, method="lower")))
    median = float(np.quantile(values, 0.5, method="lower"))
    if len(distances := np.abs(values[values != median] - median)):
        spread = float(np.quantile(distances, 0.5, method="lower"))
        damped = Number(name, median, spread).standardised(values)
        yield Number(name, median, spread, float(damped.mean()), float(damped.std()))


def _fit_vector(name: str, column: pa.Array) -> Iterator[Reader]:
    lengths = column.value_lengths().fill_null(0).to_numpy()
    if not lengths.any():
        return
    width = int(np.bincount(lengths[lengths > 0]).argmax())
    total, count = np.zeros(width), 0
    for rows, directions in _directions(column, width):
        total += directions.sum(axis=0)
        count += len(rows)
    mean = total / max(count, 1)
    variance = 1 - mean @ mean  # since every direction has length one
    if count and variance > 1e-9:
        yield Vector(name, width, mean.astype(np.float32), float(np.sqrt(variance)))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip().lower()


def _as_lists(column: pa.Array) -> pa.Array:
    if pa.types.is_list(column.type):
        return column
    return pa.ListArray.from_arrays(np.arange(len(column) + 1), column, mask=column.is_null())


def _numbers(column: pa.Array) -> Array:
    """NaN where there is no finite value; bounded, so that differences stay finite."""
    values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(values), values.clip(-1e300, 1e300), np.nan)


def _directions(column: pa.Array, width: int) -> Iterator[tuple[Array, Array]]:
    """In blocks: the rows that hold a finite vector of this width, and those vectors at length one."""
    fitting = np.flatnonzero(column.value_lengths().fill_null(0).to_numpy() == width)
    for start in range(0, len(fitting), _BLOCK_ROWS):
        rows = fitting[start : start + _BLOCK_ROWS]
        values = column.take(rows).flatten().to_numpy(zero_copy_only=False)
        vectors = values.reshape(-1, width).astype(np.float64)
        usable = np.isfinite(vectors).all(axis=1) & vectors.any(axis=1)
        yield rows[usable], unit_rows(vectors[usable])
