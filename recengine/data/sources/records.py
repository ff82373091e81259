"""JSON Lines and JSON arrays. Every cell becomes text, so that numbers keep their digits."""

import itertools
import json
import re
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from recengine.data import limits
from recengine.data.read_options import ReadOptions
from recengine.data.sources.base import Batch, Merit, Source
from recengine.data.sources.text import Text
from recengine.errors import InvalidInputError

_BATCH_ROWS = 1 << 14
NOTE = r"(?://|#|```)[^\n\[\]]*+\n"
_BETWEEN = re.compile(rf"(?:[\s,\[\]\x1a]++|{NOTE})*+")


class _Number(str):
    """A number as it was written."""

    __slots__ = ()


_DECODER = json.JSONDecoder(
    parse_int=_Number, parse_float=_Number, parse_constant=lambda _: None, strict=False
)


class JsonSource(Source):
    """All records are read before the first is handed on, since any may bring a new field."""

    file_options = ("encoding",)

    def __init__(
        self, text: Text, is_array: bool, options: ReadOptions, description: dict[str, Any]
    ) -> None:
        file_format, unit = ("json", "record") if is_array else ("jsonl", "line")
        super().__init__(options, {"format": file_format} | description, unit)
        text.report_guess(self.findings)
        self._text = text
        self._parts: deque[tuple[dict[str, pa.Array], list[int]]] = deque()

    def _find_names(self, merit: Merit) -> list[str]:
        names: dict[str, Any] = {}
        try:
            records = itertools.islice(self._records(), self.most_rows and self.most_rows + 1)
            while part := list(itertools.islice(records, _BATCH_ROWS)):
                columns = _columns([record for _, record in part])
                names |= dict.fromkeys(columns)
                limits.check_columns(len(names))
                self._parts.append((columns, [number for number, _ in part]))
        except RecursionError:
            raise InvalidInputError("The JSON is nested too deeply. Write flat records.") from None
        except UnicodeError:
            raise InvalidInputError(
                "The JSON holds half of a surrogate pair, such as \\ud83d alone. Remove it."
            ) from None
        if not names:
            raise InvalidInputError("The file is empty: its JSON has no records.")
        return list(names)

    def batches(self) -> Iterator[Batch]:
        while self._parts:
            columns, numbers = self._parts.popleft()
            empty = pa.nulls(len(numbers), pa.string())
            cells = pa.record_batch([columns.get(name, empty) for name in self.names], self.names)
            yield cells, np.array(numbers)

    def _records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        objects = self._objects()
        first = list(itertools.islice(objects, 2))
        if self.findings.unit == "record":
            return enumerate((record for _, record in itertools.chain(first, objects)), start=1)
        if len(first) == 1 and (inside := _unwrapped(first[0][1])):
            self.findings.unit, self.description["format"] = "record", "json"
            return enumerate(inside, start=1)
        return itertools.chain(first, objects)

    def _objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each outermost object with its line, whether or not an array holds them."""
        blocks, text, position, line, depth = self._text.blocks(), "", 0, 1, 0
        while True:
            gap = _BETWEEN.match(text, position).group()  # type: ignore[union-attr]
            position += len(gap)
            line += gap.count("\n")
            if gap not in ("\n", ",", ",\n"):
                depth += gap.count("[") - gap.count("]")
            try:
                record, end = _DECODER.raw_decode(text, position)
            except json.JSONDecodeError as error:
                rest = text[position:]
                at_end = error.pos > len(text) - 10 or error.msg.startswith("Unterminated")
                # Twice as much each time, so that a long value is not parsed over and over.
                more = "".join(itertools.islice(blocks, 1 + (len(rest) >> 21))) if at_end else ""
                if not (rest or more or depth):
                    return
                if not more:
                    line += text.count("\n", position, error.pos)
                    raise InvalidInputError(
                        f"The JSON is broken or incomplete on line {line}: {error.msg} "
                        f"{text[error.pos : error.pos + 30]!r}. Export it again."
                    ) from None
                if len(rest) > limits.MAX_JSON_VALUE_CHARACTERS:
                    raise InvalidInputError(
                        f"The JSON object on line {line} is longer than the "
                        f"{limits.MAX_JSON_VALUE_CHARACTERS:,} characters allowed. Write its "
                        "records as an array, or one a line."
                    ) from None
                text, position = rest + more, 0
                continue
            if type(record) is dict:
                yield line, record
            elif record is not None:
                raise InvalidInputError(
                    f"On line {line}, {text[position:end][:60]} is not a record. Write each row "
                    'as an object, such as {"user": "ann", "item": "tea"}.'
                )
            line += text.count("\n", position, end)
            position = end


def _unwrapped(document: dict[str, Any]) -> list[dict[str, Any]]:
    """The records of a document that is one object: an API's answer, or a table by columns."""
    values = list(document.values())
    lists = [v for v in values if type(v) is list and v and all(type(r) is dict for r in v)]
    if len(lists) == 1:
        return lists[0]
    if len(values) == 1 and type(values[0]) is dict and (inner := _unwrapped(values[0])):
        return inner
    if values and all(type(v) is dict and all(map(str.isdecimal, v)) for v in values):
        rows = dict.fromkeys(itertools.chain.from_iterable(values))
        return [{name: cells.get(row) for name, cells in document.items()} for row in rows]
    if all(type(v) is list and len(v) == len(values[0]) for v in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    return []


def _columns(records: list[dict[str, Any]], prefix: str = "") -> dict[str, pa.Array]:
    """A nested object gives columns such as `user.id`."""
    names = dict.fromkeys(itertools.chain.from_iterable(records))
    columns: dict[str, pa.Array] = {}
    limits.check_columns(len(names))
    for name in names:
        cells = [record.get(name) for record in records]
        types = set(map(type, cells))
        if dict in types:
            columns |= _columns([c if type(c) is dict else {} for c in cells], f"{prefix}{name}.")
            limits.check_columns(len(columns))
            cells = [None if type(cell) is dict else cell for cell in cells]
            if not any(cells):
                continue
        if types & {bool, list}:
            cells = [c if c is None or isinstance(c, str) else _written(c) for c in cells]
        columns[prefix + name] = pa.array(cells, pa.string())
    return columns


def _written(value: Any) -> str:
    if type(value) is list:
        return f"[{', '.join(map(_written, value))}]"
    return value if type(value) is _Number else json.dumps(value, ensure_ascii=False)
