"""JSON Lines and JSON arrays. Every cell becomes text, so that numbers keep their digits."""

import itertools
import json
import re
import tempfile
from collections.abc import Iterator
from typing import Any, TypeAlias

import pyarrow as pa

from recengine.data import limits
from recengine.data.read_options import ReadOptions
from recengine.data.sources.base import Batch, Merit, Source
from recengine.data.sources.text import Text
from recengine.errors import InvalidInputError

_Run: TypeAlias = tuple[list[dict[str, Any]], list[int]]
"""Records, and the line on which each starts."""

NOTE = r"(?://|#|```)[^\n\[\]]*+\n"
_BETWEEN = re.compile(rf"(?:[\s,\[\]\x1a]++|{NOTE})*+")

# A number stays as it was written. As bytes, it can be told from text and is quick to make.
_DECODER = json.JSONDecoder(
    parse_int=str.encode,
    parse_float=str.encode,
    parse_constant=lambda word: None if word == "NaN" else word.encode(),
    strict=False,
)


class JsonSource(Source):
    """Any record may bring a new field, so their columns wait on disk until all are read."""

    file_options = ("encoding",)

    def __init__(
        self, text: Text, is_array: bool, options: ReadOptions, description: dict[str, Any]
    ) -> None:
        file_format, unit = ("json", "record") if is_array else ("jsonl", "line")
        super().__init__(options, {"format": file_format} | description, unit)
        text.report_guess(self.findings)
        self._text, self._part_count = text, 0
        self._parts = self.resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115

    def _find_names(self, merit: Merit) -> list[str]:
        names: dict[str, Any] = {}
        count = 0
        try:
            for records, lines in self._records():
                columns = _columns(records)
                names |= dict.fromkeys(columns)
                limits.check_columns(len(names))
                ordinals = range(count + 1, count + 1 + len(records))
                self._keep(columns, pa.array(lines if self.findings.unit == "line" else ordinals))
                count += len(records)
                limits.check_rows(count)
                if self.most_rows and count > self.most_rows:
                    break
        except RecursionError:
            raise InvalidInputError("The JSON is nested too deeply. Write flat records.") from None
        except UnicodeError:
            raise InvalidInputError(
                "The JSON holds half of a surrogate pair, such as \\ud83d alone. Remove it."
            ) from None
        if not names:
            raise InvalidInputError("The file is empty: its JSON has no records.")
        return list(names)

    def _keep(self, columns: dict[str, pa.Array], numbers: pa.Array) -> None:
        part = pa.record_batch([numbers, *columns.values()], ["", *columns])
        with pa.ipc.new_stream(self._parts, part.schema) as writer:
            writer.write_batch(part)
        self._part_count += 1

    def batches(self) -> Iterator[Batch]:
        self._parts.seek(0)
        for _ in range(self._part_count):
            [part] = pa.ipc.open_stream(self._parts)
            columns = dict(zip(part.schema.names[1:], part.columns[1:], strict=True))
            empty = pa.nulls(len(part), pa.string())
            cells = pa.record_batch([columns.get(name, empty) for name in self.names], self.names)
            yield cells, part.column(0).to_numpy()

    def _records(self) -> Iterator[_Run]:
        runs = (run for run in self._objects() if run[0])
        first = list(itertools.islice(runs, 2))
        is_one_object = self.findings.unit == "line" and [len(run[0]) for run in first] == [1]
        if is_one_object and (inside := _unwrapped(first[0][0][0])):
            self.findings.unit, self.description["format"] = "record", "json"
            return iter([(inside, [])])
        return itertools.chain(first, runs)

    def _objects(self) -> Iterator[_Run]:
        """The outermost objects of each block of text, whether or not an array holds them."""
        blocks, text, position, line, depth = self._text.blocks(), "", 0, 1, 0
        records: list[dict[str, Any]] = []
        lines: list[int] = []
        while True:
            gap = _BETWEEN.match(text, position).group()  # type: ignore[union-attr]
            position += len(gap)
            line += gap.count("\n")
            if gap not in ("\n", ",", ",\n"):
                depth += gap.count("[") - gap.count("]")
            try:
                record, end = _DECODER.raw_decode(text, position)
            except json.JSONDecodeError as error:
                yield records, lines
                rest, records, lines = text[position:], [], []
                at_end = error.pos > len(text) - 10 or error.msg.startswith("Unterminated")
                # Twice as much each time, so that a long value is not parsed over and over.
                more = "".join(itertools.islice(blocks, 1 + (len(rest) >> 21))) if at_end else ""
                if not (rest or more or depth):
                    return
                if not more:
                    raise _broken(error, line + text.count("\n", position, error.pos)) from None
                if len(rest) > limits.MAX_JSON_VALUE_CHARACTERS:
                    raise _too_long(line) from None
                text, position = rest + more, 0
                continue
            if type(record) is dict:
                records.append(record)
                lines.append(line)
            elif record is not None:
                raise InvalidInputError(
                    f"On line {line}, {text[position:end][:60]} is not a record. Write each row "
                    'as an object, such as {"user": "ann", "item": "tea"}.'
                )
            line += text.count("\n", position, end)
            position = end


def _broken(error: json.JSONDecodeError, line: int) -> InvalidInputError:
    return InvalidInputError(
        f"The JSON is broken or incomplete on line {line}: {error.msg} "
        f"{error.doc[error.pos : error.pos + 30]!r}. Export it again."
    )


def _too_long(line: int) -> InvalidInputError:
    return InvalidInputError(
        f"The JSON object on line {line} is longer than the {limits.MAX_JSON_VALUE_CHARACTERS:,} "
        "characters allowed. Write its records as an array, or one a line."
    )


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
            if types <= {dict, type(None)}:
                continue
        if types & {bool, list}:
            cells = [c if c is None or isinstance(c, str) else _written(c) for c in cells]
        columns[prefix + name] = pa.array(cells, pa.string())
    return columns


def _written(value: Any) -> str:
    if type(value) is list:
        return f"[{', '.join(map(_written, value))}]"
    if type(value) is dict:
        return f"{{{', '.join(f'{_written(k)}: {_written(v)}' for k, v in value.items())}}}"
    return value.decode() if type(value) is bytes else json.dumps(value, ensure_ascii=False)
