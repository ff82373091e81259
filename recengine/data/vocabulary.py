"""Text ids and the positions that stand for them in arrays."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recengine.arrays import Array


class Vocabulary:
    """Distinct ids in a fixed order. They stay in Arrow memory until single ones are looked up."""

    def __init__(self, ids: pa.Array | pa.ChunkedArray | list[str]) -> None:
        whole = pa.chunked_array([ids], pa.string()) if isinstance(ids, list) else ids
        whole = whole.cast(pa.large_string())
        self.ids: pa.Array = whole.combine_chunks() if isinstance(whole, pa.ChunkedArray) else whole

    @classmethod
    def numbered(cls, size: int) -> Self:
        return cls(pa.arange(0, size))

    def __len__(self) -> int:
        return len(self.ids)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.ids,)

    @cached_property
    def _texts(self) -> Array:
        texts: Array = self.ids.to_numpy(zero_copy_only=False)
        return texts

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {id_: position for position, id_ in enumerate(self._texts.tolist())}

    def find(self, ids: Iterable[str]) -> Array:
        """The position of each id, or -1."""
        return np.array([self._positions.get(id_, -1) for id_ in ids], np.int32)

    def find_all(self, other: "Vocabulary") -> Array:
        """`find` for a whole vocabulary, without making Python strings of it."""
        positions: Array = pc.index_in(other.ids, self.ids).fill_null(-1).to_numpy()
        return positions

    def at(self, positions: Array) -> list[str]:
        ids: list[str] = self._texts[positions].tolist()
        return ids
