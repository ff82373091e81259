"""The features of many items."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from recengine.arrays import Array
from recengine.stored import Stored


@dataclass(frozen=True, eq=False)
class Features(Stored):
    """A row for each item: first its sparse token columns, then its numbers and vectors."""

    tokens: sp.csr_matrix
    dense: Array

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def width(self) -> int:
        return int(self.tokens.shape[1] + self.dense.shape[1])

    @property
    def is_described(self) -> Array:
        """Which rows hold anything."""
        described: Array = (np.diff(self.tokens.indptr) > 0) | self.dense.any(axis=1)
        return described

    def take(self, rows: Array | slice) -> Self:
        return type(self)(self.tokens[rows], self.dense[rows])

    def columns(self, columns: Array) -> Array:
        """These sorted columns, as a dense matrix."""
        split = self.tokens.shape[1]
        tokens = self.tokens[:, columns[columns < split]].toarray()
        return np.hstack([tokens, self.dense[:, columns[columns >= split] - split]])

    def to_matrix(self) -> sp.csr_matrix:
        if not self.dense.shape[1]:
            return self.tokens
        return sp.hstack([self.tokens, sp.csr_matrix(self.dense)], "csr", np.float32)

    def column_squares(self) -> Array:
        tokens = np.bincount(self.tokens.indices, self.tokens.data**2, self.tokens.shape[1])
        return np.concatenate([tokens, np.einsum("ij,ij->j", self.dense, self.dense)], dtype=float)

    def followed_by(self, other: Self) -> Self:
        tokens = sp.vstack([self.tokens, other.tokens], format="csr")
        return type(self)(tokens, np.concatenate([self.dense, other.dense]))

    def times(self, matrix: Array) -> Array:
        """The product with a matrix of `width` rows."""
        split = self.tokens.shape[1]
        product: Array = self.tokens @ matrix[:split]
        if self.dense.size:
            product += self.dense @ matrix[split:]
        return product

    def unit_rows(self) -> Self:
        """Each row scaled to length one; empty rows stay empty."""
        squares = row_sums(self.tokens, self.tokens.data**2) + (self.dense**2).sum(axis=1)
        lengths = np.sqrt(np.where(squares > 0, squares, 1))
        return type(self)(divided_rows(self.tokens, lengths), self.dense / lengths[:, None])

    def to_content(self) -> dict[str, Any]:
        parts = [self.tokens.data, self.tokens.indices, self.tokens.indptr]
        return {"tokens": parts, "shape": self.tokens.shape, "dense": self.dense}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        return cls(sp.csr_matrix(tuple(content["tokens"]), content["shape"]), content["dense"])


def with_values(matrix: sp.csr_matrix, values: Array) -> sp.csr_matrix:
    return sp.csr_matrix((values, matrix.indices, matrix.indptr), matrix.shape)


def row_sums(matrix: sp.csr_matrix, values: Array) -> Array:
    """Of `values`, which has one for each of the matrix's stored cells."""
    sums: Array = with_values(matrix, values) @ np.ones(matrix.shape[1], np.float32)
    return sums


def divided_rows(matrix: sp.csr_matrix, divisors: Array) -> sp.csr_matrix:
    return with_values(matrix, matrix.data / np.repeat(divisors, np.diff(matrix.indptr)))
