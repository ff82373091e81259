"""The feature pipeline: fitted on the training catalogue, and stored with the model.

Drdak 2018, section 3.3.2. Beyond the thesis, tokens are weighted by their rarity, and those that
cannot tell items apart are dropped before they can collide with others.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
from pydantic import Field, field_validator

from recengine.algorithms.base import Params
from recengine.arrays import Array
from recengine.data.dataset import Dataset
from recengine.data.properties import Properties
from recengine.errors import InvalidInputError, unknown_name
from recengine.features.matrix import Features, divided_rows, row_sums, with_values
from recengine.features.readers import (
    READERS,
    DenseReader,
    Number,
    Reader,
    TokenReader,
    Words,
    fit_readers,
)
from recengine.features.tokens import TokenCounts, add_counts
from recengine.features.words import LANGUAGES
from recengine.search.ranges import Interval, Range
from recengine.stored import Stored

_BYTES_A_DISTINCT_TOKEN = 1000  # of the working bytes: a cautious figure for natural text
_DICTIONARY_BYTES = 250_000_000  # English, Czech and one more, as guessing a language may load


class FeatureParams(Params):
    language: str = "auto"
    """Of the text, as a code such as `en` or `cs`. By default it is guessed for each property."""
    hash_size: Annotated[int, Field(ge=2, le=2**24)] = 2**20
    """How many columns the tokens are hashed to. Only those in use take memory."""
    min_items: Annotated[int, Field(ge=1)] = 1
    """A token that fewer items have is dropped."""
    token_weight: Literal["count", "log", "binary"] = "log"
    """What a token that occurs n times in an item counts: n, 1 + ln n, or 1."""
    idf_power: Annotated[float, Field(ge=0, le=4)] = 1
    """A token's weight is multiplied by its inverse document frequency, raised to this power."""
    norm: Literal["l1", "l2"] = "l2"
    """Each item's tokens are scaled to this norm of one."""
    number_weight: Annotated[float, Field(ge=0, le=100)] = 0.25
    """The usual length of an item's numbers together, beside the 1 of its tokens."""
    vector_weight: Annotated[float, Field(ge=0, le=100)] = 1
    """The same for each vector property, such as an image's embedding."""

    @field_validator("language")
    @classmethod
    def _check_language(cls, language: str) -> str:
        if language not in (known := ["auto", *LANGUAGES]):
            raise unknown_name("language", language, known)
        return language

    @classmethod
    def search_ranges(cls, fixed: Mapping[str, Any], data: Dataset | None) -> dict[str, Range]:
        """The weights of numbers and vectors are searched where the catalogue has them."""
        ranges = super().search_ranges(fixed, data)
        types = set(data.item_properties.types.values()) - {"image", "imageList"} if data else set()
        if types & set(Number.reads):
            ranges["number_weight"] = Interval(low=0.03, high=1, log=True)
        if "vector" in types and len(types) > 1:
            ranges["vector_weight"] = Interval(low=0.1, high=3, log=True)
        return ranges


class _Reading(NamedTuple):
    """The slow part, which of all the parameters depends only on the language."""

    readers: list[Reader]
    tokens: TokenCounts


# The trials of a search, and its folds, all share one Properties object.
_READINGS: WeakKeyDictionary[Properties, dict[str, _Reading]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Pipeline(Stored):
    readers: list[Reader]
    hashes: Array
    """Sorted: the tokens that count. Any other says nothing that training could have learnt."""
    columns: Array
    rarities: Array
    """Like `columns`, one for each of `hashes`."""
    params: FeatureParams

    @classmethod
    def fit(
        cls, properties: Properties, params: FeatureParams, entity: Literal["item", "user"] = "item"
    ) -> tuple[Self, Features]:
        """The pipeline, and the features of these items or users."""
        readers, tokens = _reading(properties, params.language)
        holders = np.bincount(tokens.counts.indices, minlength=len(tokens.hashes))
        is_kept = (holders >= params.min_items) & (holders < len(properties))
        hashes = tokens.hashes[is_kept]
        columns = np.unique(hashes % params.hash_size, return_inverse=True)[1].astype(np.int32)
        rarities = np.log1p(len(properties) / holders[is_kept]) ** params.idf_power
        pipeline = cls(readers, hashes, columns, rarities.astype(np.float32), params)
        features = Features(pipeline._hashed(tokens), pipeline._dense(properties))
        if not features.is_described.any():
            raise InvalidInputError(
                f"There are no usable properties among {', '.join(properties.types)}: each is "
                f"empty, the same everywhere, an image without its embedding, or has only values "
                f"that occur in fewer than min_items={params.min_items} {entity}s. Add text, "
                "tags, numbers or vectors, or choose als."
            )
        return pipeline, features

    def transform(self, properties: Properties) -> Features:
        """A property that is absent, or now of another kind, counts as unset."""
        return Features(self._hashed(_count(self.readers, properties)), self._dense(properties))

    def _hashed(self, tokens: TokenCounts) -> sp.csr_matrix:
        places = np.searchsorted(self.hashes, tokens.hashes)
        kept = np.flatnonzero(places < len(self.hashes))
        kept = kept[self.hashes[places[kept]] == tokens.hashes[kept]]
        shape = len(tokens.hashes), int(self.columns.max(initial=-1)) + 1
        cells = kept, self.columns[places[kept]]
        hashing = sp.csr_matrix((self.rarities[places[kept]], cells), shape)

        amounts = tokens.counts.data
        if self.params.token_weight != "count":
            amounts = 1 + np.log(amounts) if self.params.token_weight == "log" else np.sign(amounts)
        hashed = with_values(tokens.counts, amounts) @ hashing
        power = 1 if self.params.norm == "l1" else 2
        return divided_rows(hashed, row_sums(hashed, hashed.data**power) ** (1 / power))

    def _dense(self, properties: Properties) -> Array:
        readers = [reader for reader in self.readers if isinstance(reader, DenseReader)]
        numbers = sum(isinstance(reader, Number) for reader in readers)
        dense = np.zeros((len(properties), sum(reader.width for reader in readers)), np.float32)
        start = 0
        for reader in readers:
            block = dense[:, start : start + reader.width]
            start += reader.width
            if (column := reader.column(properties)) is not None:
                reader.fill(column, block)
            if isinstance(reader, Number):
                block *= self.params.number_weight / numbers**0.5
            else:
                block *= self.params.vector_weight
        return dense

    def to_content(self) -> dict[str, Any]:
        return super().to_content() | {
            "readers": [[type(reader).__name__, vars(reader)] for reader in self.readers],
            "params": self.params.model_dump(include=set(FeatureParams.model_fields)),
        }

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        readers = [READERS[kind](**state) for kind, state in content["readers"]]
        params = FeatureParams.parse(content["params"])
        return cls(readers, content["hashes"], content["columns"], content["rarities"], params)


def feature_memory(*catalogues: Properties, copies: int = 1) -> int:
    """At most how many bytes fitting takes, for a model that holds several `copies` of the result."""
    unread = (each for each in catalogues if each not in _READINGS)
    has_text = any(type_ in Words.reads for each in unread for type_ in each.types.values())
    return copies * sum(map(_working_bytes, catalogues)) + has_text * _DICTIONARY_BYTES


def feature_width(properties: Properties, params: FeatureParams) -> int:
    """About how many columns of tokens there will be."""
    return min(params.hash_size, _working_bytes(properties) // _BYTES_A_DISTINCT_TOKEN)


def _working_bytes(properties: Properties) -> int:
    factors = {"string": 6, "set": 6, "image": 0, "imageList": 0}
    columns, types = properties.columns, properties.types
    return sum(int(columns[name].nbytes) * factors.get(types[name], 3) for name in types)


def _reading(properties: Properties, language: str) -> _Reading:
    readings = _READINGS.setdefault(properties, {})
    if language not in readings:
        readers = list(fit_readers(properties, language))
        readings[language] = _Reading(readers, _count(readers, properties))
    return readings[language]


def _count(readers: list[Reader], properties: Properties) -> TokenCounts:
    parts = [
        reader.count(column)
        for reader in readers
        if isinstance(reader, TokenReader) and (column := reader.column(properties)) is not None
    ]
    return add_counts(parts, len(properties))
