"""How a file would be read, from its first rows alone."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pydantic.alias_generators import to_camel

from recengine.data.catalogue import CatalogueOptions, read_catalogue
from recengine.data.events import read_events
from recengine.data.feedback import Kind
from recengine.data.histories import NO_TIME
from recengine.data.properties import PropertyType
from recengine.data.property_names import Entity
from recengine.data.questions import UnclearError
from recengine.data.sources import ReadOptions, Source, open_source
from recengine.errors import InvalidInputError

_SAMPLED_ROWS = 20_000
_SHOWN_ROWS = 10
_SHOWN_CELLS = 3


def preview(
    path: Path,
    kind: Literal["interactions", "items", "users"],
    options: Mapping[str, Any],
    declared: Mapping[str, PropertyType] = {},
) -> dict[str, Any]:
    """A fault in the file is not raised, but returned as the `question`."""
    parsed = (ReadOptions if kind == "interactions" else CatalogueOptions).parse(options)
    source, report, question = None, None, None
    rows: list[dict[str, Any]] = []
    try:
        source = open_source(path, parsed, _SAMPLED_ROWS)
        if kind == "interactions":
            report, rows = _events(source, declared)
        else:
            report, rows = _catalogue(source, "item" if kind == "items" else "user", declared)
    except InvalidInputError as error:
        unclear = error if isinstance(error, UnclearError) else UnclearError(str(error))
        question = {"message": str(error), "option": unclear.option, "choices": unclear.choices}
    return {
        "kind": kind,
        "file": source.description if source else {},
        "columns": _columns(source, report or {}) if source else [],
        "rows": rows,
        "report": report,
        "complete": bool(source and source.is_read_whole),
        "question": question,
    }


def _events(
    source: Source, declared: Mapping[str, PropertyType]
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    events = read_events(source, declared, keep_places=True)
    rows = []
    for event in np.argsort(events.columns["places"])[:_SHOWN_ROWS]:
        cell = {name: column[event] for name, column in events.columns.items()}
        row = {
            "user": events.user_ids.ids[events.users[event]].as_py(),
            "item": events.item_ids.ids[cell["items"]].as_py(),
            "kind": to_camel(Kind(cell["kinds"]).name.lower()),
            "value": float(str(cell["values"])),
            "timestamp": None if cell["times"] == NO_TIME else _iso(int(cell["times"])),
        }
        if cell["sessions"] >= 0:
            row["session"] = events.session_ids.ids[cell["sessions"]].as_py()
        rows.append(row)
    return events.report, rows


def _iso(microseconds: int) -> str:
    return f"{np.datetime64(microseconds, 'us')}".removesuffix(".000000") + "Z"


def _catalogue(
    source: Source, entity: Entity, declared: Mapping[str, PropertyType]
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    catalogue = read_catalogue(source, entity, declared)
    ids = catalogue.ids.ids[:_SHOWN_ROWS].to_pylist()
    values = catalogue.properties.take(np.arange(len(ids))).to_rows()
    return catalogue.report, [{"id": i, "values": v} for i, v in zip(ids, values, strict=True)]


def _columns(source: Source, report: dict[str, Any]) -> list[dict[str, Any]]:
    roles = {
        e["column"]: {"role": "property", "type": e["type"]} for e in report.get("properties", [])
    }
    for role, name in reversed(report.get("columns", {"key": report.get("keyColumn")}).items()):
        if roles.get(name, {}).get("role") != "user":
            roles[name] = {"role": "timestamp" if role == "clock" else role}
    cells = source.first_rows
    if cells is None and source.names:  # the question came before any row was read
        with suppress(InvalidInputError):
            cells = next((batch for batch, _ in source.batches() if len(batch)), None)
    return [
        {"name": name, "role": None}
        | roles.get(name, {})
        | {"examples": [] if cells is None else _examples(cells.column(number))}
        for number, name in enumerate(source.names)
    ]


def _examples(cells: pa.Array) -> list[str]:
    filled = [str(cell)[:200] for cell in cells[:_SHOWN_ROWS].drop_null()]
    return [cell for cell in filled if cell.strip()][:_SHOWN_CELLS]
