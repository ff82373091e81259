"""Reading a table of items or users into their ids and typed properties."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, field_validator, model_validator
from pydantic.alias_generators import to_camel

from recengine.data import cells
from recengine.data.columns import find_named, is_id_name, no_such_column, plain_name
from recengine.data.ids import as_ids, without_decimal_zeros
from recengine.data.properties import Properties, PropertyType
from recengine.data.property_cells import Notation, as_property, find_set_separator, is_list
from recengine.data.property_inference import infer_type
from recengine.data.property_names import Entity, check_property_name, property_names
from recengine.data.property_values import checked_value
from recengine.data.questions import NoRowsError, UnclearError, listed
from recengine.data.read_options import EVENT_OPTIONS
from recengine.data.rows import Rows, read_rows
from recengine.data.sources import ReadOptions, Source
from recengine.data.vocabulary import Vocabulary
from recengine.errors import InvalidInputError

__all__ = [
    "Catalogue",
    "CatalogueOptions",
    "Entity",
    "check_property_name",
    "checked_value",
    "read_catalogue",
    "read_property",
]

_THINGS = {
    "item": ["product", "article", "movie", "book"],
    "user": ["customer", "visitor", "member", "client", "buyer", "account"],
}
_CODES = {
    "item": {"sku", "skuid", "stockcode", "productcode", "isbn", "asin"},
    "user": {"uid", "username"},
}
_TOTAL = r"(?i)^(grand )?totals?:?$"
_ROW_NUMBERS = re.compile(r"|Unnamed: \d+|__index_level_\d+__")


class CatalogueOptions(ReadOptions):
    """`item_column` or `user_column` names the key, where its name is not a usual one."""

    types: dict[str, PropertyType | Literal["skip"]] = {}
    """Types that replace the inferred ones, by column; as text, `price:double,notes:skip`."""
    set_separator: Annotated[str, Field(min_length=1, max_length=8)] | None = None
    """Divides a set's members. Without it, a bar, semicolon or comma is found in each column."""

    @field_validator("types", mode="before")
    @classmethod
    def _parse_types(cls, types: Any) -> Any:
        if not isinstance(types, str):
            return types
        entries = [entry.rpartition(":") for entry in types.split(",") if entry.strip()]
        parsed = {column.strip(): type_.strip() for column, _, type_ in entries}
        if "" in parsed or len(parsed) < len(entries):
            raise ValueError("Name each column once, with its type: price:double,tags:set")
        return parsed

    @model_validator(mode="after")
    def _refuse_event_options(self) -> Self:
        for name in EVENT_OPTIONS:
            if getattr(self, name) != ReadOptions.model_fields[name].default:
                raise ValueError(f"{to_camel(name)} applies to interactions only; remove it")
        return self


@dataclass(frozen=True, eq=False)
class Catalogue:
    """`properties` has a row for each of `ids`, in the order of the source."""

    ids: Vocabulary
    properties: Properties
    report: dict[str, Any]


def read_catalogue(
    source: Source, entity: Entity, declared: Mapping[str, PropertyType] = {}
) -> Catalogue:
    """Read properties as the types `declared` for them, and infer the types of the others.

    Of rows that share an id, the last is kept.

    >>> from recengine.data.sources import FrameSource
    >>> table = {"sku": ["tea", "jam"], "Unit Price": ["3.5", "4"], "tags": ["hot|dry", "sweet"]}
    >>> read_catalogue(FrameSource(table, CatalogueOptions()), "item").properties.types
    {'Unit_Price': 'double', 'tags': 'set'}
    """
    options = CatalogueOptions.parse(source.options.model_dump(exclude_unset=True))
    key_name = _named_key(options, entity)
    headers = source.header(partial(_header_merit, entity=entity, key_name=key_name))
    key = _find_key(headers, entity, key_name)
    names = _name_columns(headers, key, entity, declared)
    chosen = _chosen_types(options, headers, names, entity, declared)

    everything = _all_rows(source, entity)
    rows, ids = _keyed_rows(everything, key, entity)
    if len(ids) < len(everything) / 2 and not key_name and _key_rank(headers[key], entity) == 1:
        raise UnclearError(
            f"Most rows have no {headers[key]!r} of their own, so it does not look like the "
            f"{entity}'s id. Name the id's column with {entity}Column.",
            f"{entity}Column",
            headers,
        )

    columns, left_out = {}, []
    described: list[dict[str, Any]] = []
    for column, name in names.items():
        type_ = chosen.get(column)
        if type_ == "skip":
            left_out.append({"column": headers[column], "reason": "skipped by types"})
        elif type_ is None and (reason := _unusable(rows, column)):
            left_out.append({"column": headers[column], "reason": reason})
        else:
            columns[name], entry = read_property(rows, column, type_, entity, options.set_separator)
            described.append({"name": name, "column": headers[column]} | entry)
    report = source.report(len(ids)) | {
        "keyColumn": headers[key],
        "properties": described,
        "skippedColumns": left_out,
    }
    types = {entry["name"]: entry["type"] for entry in described}
    return Catalogue(Vocabulary(ids), Properties(len(ids), types, columns), report)


def _named_key(options: CatalogueOptions, entity: Entity) -> str | None:
    keys = {"item": options.item_column, "user": options.user_column}
    key_name = keys.pop(entity)
    for other, name in keys.items():
        if name is not None:
            raise InvalidInputError(
                f"{other}Column does not apply to a table of {entity}s. Use {entity}Column."
            )
    return key_name


def _key_rank(header: str, entity: Entity) -> int:
    """How surely a column of this name holds the ids, from 0 (not at all) to 4."""
    name = plain_name(header)
    other = "user" if entity == "item" else "item"
    if name == f"{entity}id":
        return 4
    if name == "id" or (name.endswith("id") and name[:-2] in _THINGS[entity]):
        return 3
    if name in _CODES[entity] or name == entity:
        return 2
    if name.removesuffix("id") in (other, *_THINGS[other]):
        return 0
    return int(name in _THINGS[entity] or is_id_name(header))


def _header_merit(headers: list[str], entity: Entity, key_name: str | None) -> int:
    if key_name and not key_name.isdecimal():
        has_key = plain_name(key_name) in map(plain_name, headers)
    else:
        has_key = any(_key_rank(header, entity) > 1 for header in headers)
    return 2 * has_key + (sum(map(bool, headers)) > 1)


def _find_key(headers: list[str], entity: Entity, key_name: str | None) -> int:
    if key_name is not None:
        return find_named(headers, key_name, f"{entity}Column")
    ranks = [_key_rank(header, entity) for header in headers]
    if not any(ranks):
        example = "header=id,title,genres" if entity == "item" else "header=id,gender,age"
        raise no_such_column(f"No column of {entity} ids", f"{entity}Column", headers, example)
    best = [header for header, rank in zip(headers, ranks, strict=True) if rank == max(ranks)]
    if len(best) > 1:
        raise UnclearError(
            f"Each of {listed(best)} could hold the {entity} ids. Choose one with {entity}Column.",
            f"{entity}Column",
            best,
        )
    return ranks.index(max(ranks))


def _name_columns(
    headers: list[str], key: int, entity: Entity, declared: Mapping[str, PropertyType]
) -> dict[int, str]:
    columns = [column for column in range(len(headers)) if column != key]
    names = property_names([headers[column] for column in columns], entity, declared)
    return dict(zip(columns, names, strict=True))


def _chosen_types(
    options: CatalogueOptions,
    headers: list[str],
    names: dict[int, str],
    entity: Entity,
    declared: Mapping[str, PropertyType],
) -> dict[int, PropertyType | Literal["skip"]]:
    """The types that need no inference, by column."""
    chosen: dict[int, PropertyType | Literal["skip"]] = {}
    columns = {name: column for column, name in names.items()}
    for name, type_ in options.types.items():
        column = columns[name] if name in columns else find_named(headers, name, "A name in types")
        if column not in names:
            raise InvalidInputError(
                f"Remove {name!r} from types: it holds the ids, which are text."
            )
        if column in chosen:
            raise InvalidInputError(f"types names the column {headers[column]!r} twice.")
        if entity == "user" and type_ in ("image", "imageList"):
            raise InvalidInputError(f"Only items can have images. Make {name!r} a string instead.")
        existing = declared.get(names[column], type_)
        if type_ not in (existing, "skip"):
            raise InvalidInputError(
                f"types makes {name!r} {type_}, but the property {names[column]!r} already has the "
                f"type {existing}. Delete the property first, or rename the column."
            )
        chosen[column] = type_
    return {column: declared[name] for column, name in names.items() if name in declared} | chosen


def _all_rows(source: Source, entity: Entity) -> Rows:
    """One batch, since a type has to suit the whole column."""
    parts = list(read_rows(source))
    if not parts:
        raise NoRowsError(f"There are no {entity}s below the header.", source.report(0))
    try:
        whole = pa.concat_batches([part.cells for part in parts])
    except (pa.ArrowInvalid, pa.ArrowCapacityError):
        raise InvalidInputError(
            "A column holds more than 2 GB. Divide the rows among several files."
        ) from None
    return Rows(source, whole, np.concatenate([part.numbers for part in parts]))


def _keyed_rows(rows: Rows, key: int, entity: Entity) -> tuple[Rows, pa.Array]:
    rows = rows.without(cells.is_empty(rows.cells.column(key)), f"no {entity} id")
    if rows.cells.num_columns > 1:
        rows = rows.without_header(list(range(rows.cells.num_columns)))
        is_total = np.zeros(len(rows), bool)
        is_total[-1:] = cells.marks(cells.matches(rows.read(key, cells.as_text)[-1:], _TOTAL))
        rows = rows.without(is_total, "a total")
    if not len(rows):
        message = f"The column {rows.names[key]!r} holds no {entity} ids."
        raise NoRowsError(message, rows.source.report(0))
    findings, numbers = rows.source.findings, rows.numbers
    ids = without_decimal_zeros(
        rows.read(key, as_ids), rows.names[key], findings, numbers.__getitem__
    )
    codes = ids.dictionary_encode().indices.to_numpy()
    is_last = np.zeros(len(ids), bool)
    is_last[len(ids) - 1 - np.unique(codes[::-1], return_index=True)[1]] = True
    return rows.without(~is_last, "a later row has the same id"), ids.filter(is_last)


def _unusable(rows: Rows, column: int) -> str | None:
    """Why no property is made of this column, if none is."""
    values = rows.cells.column(column)
    if cells.is_empty(values).all():
        return "empty"  # a guessed type would bind later files
    if _ROW_NUMBERS.fullmatch(rows.names[column]):
        return "no name"
    member_type = values.type.value_type if is_list(values) else values.type
    if pa.types.is_nested(member_type) or "binary" in str(member_type):
        return f"no property type holds {values.type}"
    return None


def read_property(
    rows: Rows,
    column: int,
    type_: PropertyType | None,
    entity: Entity,
    separator: str | None = None,
) -> tuple[pa.Array, dict[str, Any]]:
    """A column's values, as this type or an inferred one, and its entry for the report."""
    options = rows.source.options
    notation = Notation(
        separator,
        options.day_first,
        options.date_format,
        options.decimal_mark,
        rows.source.may_have_decimal_commas,
    )
    entry: dict[str, Any] = {"inferred": type_ is None}
    if type_ is None:
        infer = partial(infer_type, rows.names[column], notation=notation, images=entity == "item")
        inferred = rows.read(column, infer)
        type_ = inferred.type
        if inferred.misfit:
            resembled, error = inferred.misfit
            place = rows.source.findings.place(rows.numbers[error.row])
            text = str(rows.cells.column(column)[error.row].as_py())
            entry["note"] = f"Not read as {resembled}: in {place}, {text[:60]!r} {error.problem}."
        elif inferred.doubt:
            entry["note"] = inferred.doubt
    if type_ == "set" and (
        separator := notation.separator or rows.read(column, find_set_separator)
    ):
        entry["separator"] = separator
        notation = replace(notation, separator=separator)
    values = rows.read(column, partial(as_property, type_=type_, notation=notation))
    return values, {"type": type_, "missing": values.null_count} | entry
