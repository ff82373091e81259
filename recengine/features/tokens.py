"""Counting tokens. A token is known by its 32-bit hash, so no vocabulary of text is kept."""

import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from recengine.arrays import Array, offsets_of


class TokenCounts(NamedTuple):
    counts: sp.csr_matrix
    """A row for each item, and a column for each of `hashes`."""
    hashes: Array
    """Sorted and distinct."""


def count_tokens(lists: pa.Array, tokens_of: Callable[[str], list[str]]) -> TokenCounts:
    """From a list of pieces of text for each item. `tokens_of` sees each distinct piece once."""
    pieces = lists.flatten().fill_null("").dictionary_encode()
    tokens = [tokens_of(piece) if piece else [] for piece in pieces.dictionary.to_pylist()]
    hashed = np.array([zlib.crc32(token.encode()) for some in tokens for token in some], np.uint32)
    hashes, columns = np.unique(hashed, return_inverse=True)
    of_pieces = _occurrences(np.array([len(some) for some in tokens]), columns, len(hashes))
    lengths = lists.value_lengths().fill_null(0).to_numpy()
    of_items = _occurrences(lengths, pieces.indices.to_numpy(), len(tokens))
    return TokenCounts(of_items @ of_pieces, hashes)


def add_counts(parts: Sequence[TokenCounts], size: int) -> TokenCounts:
    hashes = np.unique(np.concatenate([np.zeros(0, np.uint32), *(part.hashes for part in parts)]))
    total = sp.csr_matrix((size, len(hashes)), dtype=np.float32)
    for counts, own in parts:
        columns = np.searchsorted(hashes, own).astype(np.int32)[counts.indices]
        total += sp.csr_matrix((counts.data, columns, counts.indptr), total.shape)
    return TokenCounts(total, hashes)


def _occurrences(lengths: Array, columns: Array, width: int) -> sp.csr_matrix:
    ones = np.ones(len(columns), np.float32)
    return sp.csr_matrix((ones, columns, offsets_of(lengths)), (len(lengths), width))
