"""The types of values. An expression's type follows from its text and the declared properties."""

from functools import reduce
from typing import NamedTuple

from recengine.data.properties import PropertyType
from recengine.reql.errors import ReqlError


class Type(NamedTuple):
    kind: str
    element: "Type | None" = None

    def __str__(self) -> str:
        if self.is_collection and self.element != NULL:
            return f"{self.kind} of {self.element}"
        return self.kind

    @property
    def is_collection(self) -> bool:
        return self.kind in ("set", "array")

    @property
    def depth(self) -> int:
        return 1 + self.element.depth if self.element else 0


NULL = Type("null")  # of the literal, and of the elements of `{}`; it fits wherever any type does
BOOLEAN = Type("boolean")
INT = Type("int")
DOUBLE = Type("double")
TIMESTAMP = Type("timestamp")
STRING = Type("string")
MIXED = Type("mixed values")  # as in `{1, "a"}`
CIRCLE = Type("circle", DOUBLE)  # latitude, longitude, metres
POLYGON = Type("polygon", DOUBLE)  # latitude and longitude of each vertex in turn

NUMBERS = (INT, DOUBLE, TIMESTAMP)
REGIONS = (CIRCLE, POLYGON)

PROPERTY_TYPES: dict[PropertyType, Type] = {
    "int": INT,
    "double": DOUBLE,
    "boolean": BOOLEAN,
    "timestamp": TIMESTAMP,
    "string": STRING,
    "set": Type("set", STRING),
    "image": STRING,
    "imageList": Type("array", STRING),
    "vector": Type("array", DOUBLE),
}


def common_type(*types: Type) -> Type:
    """The narrowest type that holds values of all of these."""
    return reduce(_widen, types, NULL)


def comparable_type(left: Type, right: Type) -> Type:
    """As `common_type`, but `'price' == "5"` is a mistake to report."""
    common = common_type(left, right)
    if _innermost(common) == MIXED and MIXED not in (_innermost(left), _innermost(right)):
        raise ReqlError(
            f"Cannot compare {left} with {right}. "
            "Convert one with number(), string(), timestamp() or boolean()."
        )
    return common


def _widen(left: Type, right: Type) -> Type:
    if left == right or right == NULL:
        return left
    if left == NULL:
        return right
    if left in NUMBERS and right in NUMBERS:
        return TIMESTAMP if TIMESTAMP in (left, right) else DOUBLE
    if left.element is None and right.element is None:
        return MIXED
    if left.is_collection and right.is_collection and left.element and right.element:
        kind = "set" if "set" in (left.kind, right.kind) else "array"
        return Type(kind, _widen(left.element, right.element))
    raise ReqlError(f"Cannot combine {left} with {right}.")


def _innermost(type_: Type) -> Type:
    return _innermost(type_.element) if type_.element else type_
