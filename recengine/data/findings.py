"""What reading a table left out or decided, with the places where a person can see it."""

from typing import Any

from recengine.arrays import Array

_EXAMPLES = 3


class Findings:
    def __init__(self, unit: str) -> None:
        self.unit = unit
        """What the source's numbers count: lines, rows or records."""
        self._skipped: dict[str, dict[str, Any]] = {}
        self._applied: dict[tuple[str, str | None], dict[str, Any]] = {}

    def place(self, number: int) -> str:
        return f"{self.unit} {number}"

    def examples(self, numbers: Array) -> list[str]:
        return [self.place(number) for number in numbers[:_EXAMPLES].tolist()]

    def skip(self, reason: str, numbers: Array) -> None:
        if len(numbers):
            self._count(self._skipped.setdefault(reason, {"reason": reason}), numbers)

    def apply(
        self, rule: str, message: str, column: str | None = None, numbers: Array | None = None
    ) -> None:
        """Record a rule that changed the rows with these `numbers`, or else the whole reading."""
        if numbers is not None and not len(numbers):
            return
        entry = {"rule": rule, "message": message} | ({} if column is None else {"column": column})
        entry = self._applied.setdefault((rule, column), entry)
        if numbers is not None:
            self._count(entry, numbers)

    def _count(self, entry: dict[str, Any], numbers: Array) -> None:
        entry["rows"] = entry.get("rows", 0) + len(numbers)
        entry["examples"] = (entry.get("examples", []) + self.examples(numbers))[:_EXAMPLES]

    def report(self, used_rows: int) -> dict[str, Any]:
        skipped = list(self._skipped.values())
        return {
            "rows": used_rows + sum(entry["rows"] for entry in skipped),
            "skipped": skipped,
            "applied": list(self._applied.values()),
        }
