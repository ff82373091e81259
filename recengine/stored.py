"""Dataclasses whose fields are their stored form."""

from dataclasses import dataclass, fields
from types import UnionType
from typing import Any, Self, get_args, get_type_hints


@dataclass(frozen=True, eq=False)
class Stored:
    """A field may be an array, a JSON value, a named tuple of those, or itself `Stored`.

    Renaming or removing one changes the model format.
    """

    def to_content(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: value.to_content() if isinstance(value, Stored) else value
            for name, value in values.items()
        }

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        types = get_type_hints(cls)
        return cls(**{name: _rebuilt(types[name], value) for name, value in content.items()})


def _rebuilt(declared: Any, value: Any) -> Any:
    kind = get_args(declared)[0] if isinstance(declared, UnionType) else declared
    if isinstance(value, dict) and hasattr(kind, "from_content"):
        return kind.from_content(value)
    return kind(*value) if hasattr(kind, "_fields") else value
