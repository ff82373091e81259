"""What reading a table left out or decided, with the places where a person can see it."""

import logging
from typing import Any

from recengine.arrays import Array

logger = logging.getLogger(__name__)

_EXAMPLES = 3
_ROUTINE_RULES = {
    "eventKind",
    "eventNames",
    "dayFirst",
    "monthFirst",
    "decimalIds",
    "zeroIsUnrated",
}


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


def warn_of(report: dict[str, Any]) -> None:
    """Log what was left out or guessed, for a caller who may never look at the report."""
    remarks = [
        f"Left out {entry['rows']:,} of {report['rows']:,} rows, such as {entry['examples'][0]}: "
        f"{entry['reason']}."
        for entry in report["skipped"]
    ]
    remarks += [e["message"] for e in report["applied"] if e["rule"] not in _ROUTINE_RULES]
    remarks += [f"{e['column']}: {e['note']}" for e in report["properties"] if "note" in e]
    if remarks:
        logger.warning("%s The dataset's reports say more.", " ".join(remarks))
