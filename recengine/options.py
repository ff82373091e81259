"""The base of option objects that Python callers and HTTP clients share."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from recengine.errors import InvalidInputError, describe_fields


class Options(BaseModel):
    """Immutable; snake_case in Python and camelCase in JSON; unknown fields are refused."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )

    @classmethod
    def parse(cls, values: Any, prefix: str = "") -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            message = describe_fields(error.errors(), prefix, cls.model_fields)
            raise InvalidInputError(message) from None
