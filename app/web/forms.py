"""Form fields from an option class's JSON Schema, and its values from the filled form."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel
from pydantic_core import from_json
from starlette.datastructures import QueryParams

from app.web.formats import exact, plain, words

Kind = Literal["number", "text", "list", "json"]

_KINDS: dict[str, Kind] = {
    "integer": "number",
    "number": "number",
    "array": "list",
    "object": "json",
}


@dataclass(frozen=True)
class Field:
    name: str
    """Its path in the options, joined by dots."""
    label: str
    help: str
    kind: Kind
    default: str
    choices: tuple[str, ...] = ()

    @property
    def group(self) -> str:
        return self.name.rpartition(".")[0]


def fields_of(
    options: type[BaseModel], prefix: str = "", without: Collection[str] = ()
) -> list[Field]:
    schema = options.model_json_schema()

    def walk(group: dict[str, Any], path: str) -> list[Field]:
        found = []
        for name, declared in group["properties"].items():
            own = _resolved(declared, schema.get("$defs", {}))
            if path + name in without:
                continue
            if "properties" in own:
                found += walk(own, f"{path}{name}.")
            else:
                found.append(_field(prefix + path + name, words(name), own))
        return found

    return walk(schema, "")


def _resolved(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Without references, and without null, which an empty field stands for."""
    shapes = [shape for shape in schema.get("anyOf", [schema]) if shape.get("type") != "null"]
    shapes = [definitions.get(shape.get("$ref", "").rpartition("/")[2], shape) for shape in shapes]
    if len(shapes) > 1:  # any text, unless one of them is a group of fields
        shapes = [shape for shape in shapes if "properties" in shape] or [{"type": "object"}]
    return {**shapes[0], **schema}


def _field(name: str, label: str, schema: dict[str, Any]) -> Field:
    choices = (True, False) if schema.get("type") == "boolean" else schema.get("enum", ())
    default = schema.get("default")
    return Field(
        name,
        label,
        " ".join(schema.get("description", "").split()),
        _KINDS.get(schema.get("type", ""), "text"),
        "" if default is None else plain(default),
        tuple(map(plain, choices)),
    )


def literal(text: str) -> Any:
    """JSON, or else the text itself, for the option's own check to judge."""
    with suppress(ValueError):
        return from_json(text, allow_inf_nan=False)
    return text.strip()


def literals(text: str) -> list[Any]:
    """
    >>> literals("16, 32"), literals("cosine, jaccard"), literals("[64, 32], [8]")
    ([16, 32], ['cosine', 'jaccard'], [[64, 32], [8]])
    """
    whole = literal(f"[{text}]")
    return whole if isinstance(whole, list) else [literal(part) for part in text.split(",")]


def values_of(fields: Collection[Field], form: QueryParams) -> dict[str, Any]:
    """Nested as the options are. Empty fields are left out, so that their defaults apply."""
    values: dict[str, Any] = {}
    for field in fields:
        if text := form.get(field.name, ""):
            *groups, name = field.name.split(".")
            target = values
            for group in groups:
                target = target.setdefault(group, {})
            target[name] = _value(field, text)
    return values


def _value(field: Field, text: str) -> Any:
    if field.kind == "list":
        return literals(text)
    return literal(text) if field.choices or field.kind in ("number", "json") else text


def filled(values: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """The text of each field that has a value, with every digit."""
    texts: dict[str, str] = {}
    for name, value in values.items():
        if isinstance(value, dict):
            texts |= filled(value, f"{prefix}{name}.")
        elif value is not None:
            texts[prefix + name] = exact(value)
    return texts
