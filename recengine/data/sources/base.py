"""What every kind of table offers its readers."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, ClassVar, TypeAlias

import pyarrow as pa

from recengine.arrays import Array
from recengine.data import limits
from recengine.data.findings import Findings
from recengine.data.read_options import ReadOptions
from recengine.errors import InvalidInputError

Merit: TypeAlias = Callable[[list[str]], int]
"""How well a row's cells would do as the header. From 2 up, they are known names."""

Batch: TypeAlias = tuple[pa.RecordBatch, Array]
"""Rows, and the number by which a person finds each."""

_FILE_OPTIONS = ("encoding", "separator", "quotes", "header", "sheet", "member")


class Source(ABC):
    """A table that is read once, in batches."""

    file_options: ClassVar[tuple[str, ...]] = ()

    def __init__(self, options: ReadOptions, description: dict[str, Any], unit: str) -> None:
        self.options, self.description, self.findings = options, description, Findings(unit)
        self.names: list[str] = []
        self.most_rows: int | None = None
        """Set by a preview, which stops there."""
        self.first_rows: pa.RecordBatch | None = None
        self.is_read_whole = False
        self.resources = ExitStack()
        """Files that stay open from the header to the rows. They close with the source."""
        weakref.finalize(self, self.resources.close)
        for name in _FILE_OPTIONS:
            applies = name in self.file_options or name in description
            if getattr(options, name) is not None and not applies:
                raise InvalidInputError(
                    f"{name} does not apply to this {description['format']} input. Remove it."
                )

    def header(self, merit: Merit) -> list[str]:
        """The column names, which must be found before the rows are read."""
        names = self._find_names(merit)
        limits.check_columns(len(names))
        self.names = names
        return names

    @abstractmethod
    def _find_names(self, merit: Merit) -> list[str]: ...

    @abstractmethod
    def batches(self) -> Iterator[Batch]:
        """The rows below the header."""

    @property
    def may_have_decimal_commas(self) -> bool:
        """Semicolons divide cells where commas are taken."""
        return self.description.get("separator") == ";"

    def report(self, used_rows: int) -> dict[str, Any]:
        return {"file": self.description} | self.findings.report(used_rows)
