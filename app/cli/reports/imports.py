"""How a file was read, and what came of it."""

from typing import Any

from app.cli import output


def stored(job: dict[str, Any]) -> None:
    report, name = job["result"], job["request"].get("name")
    kind = job["request"]["kind"]
    what = output.counted(report[kind], kind.removesuffix("s"))
    if kind == "interactions":
        users, items = (output.counted(report[f"{noun}s"], noun) for noun in ("user", "item"))
        what += f" of {users} with {items}"
    output.say(f"Imported {what}{f' from {name}' if name else ''}.", style="bold")
    output.facts(reading(report))


def reading(report: dict[str, Any]) -> dict[str, Any]:
    columns = report.get("columns") or {"id": report.get("keyColumn")}
    scale = report.get("ratingScale")
    facts = {
        "rows read": report["rows"],
        "columns": [f"{column} as {role}" for role, column in columns.items()],
        "events": [f"{count:,} {kind}" for kind, count in report.get("kinds", {}).items()],
        "ratings": scale and f"{scale[0]:g} to {scale[1]:g}",
        "properties": [f"{p['name']} ({p['type']})" for p in report.get("properties", ())],
        "merged": report.get("merged") and output.counted(report["merged"], "repeated row"),
    }
    return {name: fact for name, fact in facts.items() if fact}
