"""What goes wrong in an expression, and where."""

from typing import Self

from recengine.errors import InvalidInputError


class ReqlError(InvalidInputError):
    """An expression cannot be parsed or evaluated. `position` counts characters from zero."""

    def __init__(self, reason: str, position: int | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.position = position

    def locate(self, text: str, position: int = 0) -> Self:
        """Puts the line and column in the message. A position that is already known is kept."""
        if self.position is None:
            self.position = position
        line = text.count("\n", 0, self.position) + 1
        column = self.position - text.rfind("\n", 0, self.position)
        self.args = (f"ReQL error at line {line}, column {column}: {self.reason}",)
        return self


class UnknownPropertyError(ReqlError):
    """An expression names a property that has not been declared."""


def quote(text: str) -> str:
    """A piece of an expression, short enough for a message."""
    return repr(text if len(text) <= 60 else text[:60] + "...")
