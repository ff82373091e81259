"""How a file was read, and what came of it."""

import shlex
from collections.abc import Iterator
from typing import Any

from app.cli import output
from app.cli.exits import CommandError, flag_for, in_command_line_terms


def stored(job: dict[str, Any]) -> None:
    report, request = job["result"], job["request"]
    kind, origin = request["kind"], request.get("name") or request.get("source")
    what = output.counted(report.get(kind, 0), kind.removesuffix("s"))
    if kind == "interactions" and report.get(kind):
        users, items = (output.counted(report[f"{noun}s"], noun) for noun in ("user", "item"))
        what += f" of {users} with {items}"
    output.say(f"Imported {what}{f' from {origin}' if origin else ''}.", style="bold")
    remarks = _reworded([*_remarks(report), *_meeting(report)], kind)
    if facts := [*_reading(report), *remarks]:
        output.facts(facts, indent=2)


def _reworded(remarks: list[tuple[str, str]], kind: str) -> list[tuple[str, str]]:
    return [(label, in_command_line_terms(remark, kind)) for label, remark in remarks]


def _reading(report: dict[str, Any]) -> list[tuple[str, Any]]:
    columns = report.get("columns") or {"id": report.get("keyColumn")}
    scale = report.get("ratingScale") if "rating" in report.get("kinds", ()) else None
    facts = {
        "rows": report["rows"],
        "columns": [f"{column} as {role}" for role, column in columns.items() if column],
        "events": [f"{count:,} {kind}" for kind, count in report.get("kinds", {}).items()],
        "ratings": scale and f"{scale[0]:g} to {scale[1]:g}",
        "properties": [f"{p['name']} ({p['type']})" for p in report.get("properties", ())],
    }
    return [(name, fact) for name, fact in facts.items() if fact]


def _rows(count: int, what: str, examples: list[str]) -> str:
    more = ", ..." if count > len(examples) else ""
    where = f" ({', '.join(examples)}{more})" if examples else ""
    return f"{output.counted(count, 'row')}: {what}{where}"


def _remarks(report: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if merged := report.get("merged"):
        yield "merged", _rows(merged, "the same event again", report.get("mergedExamples", []))
    for skipped in report.get("skipped", ()):
        yield "skipped", _rows(skipped["rows"], skipped["reason"], skipped["examples"])
    unused = report.get("skippedColumns", ())
    for reason in dict.fromkeys(entry["reason"] for entry in unused):
        names = ", ".join(entry["column"] for entry in unused if entry["reason"] == reason)
        yield "unused", f"{names}: {reason}"
    notes = [rule["message"] for rule in report.get("applied", ())]
    notes += [f"{p['name']}: {p['note']}" for p in report.get("properties", ()) if p.get("note")]
    for note in notes:
        yield "note", note


def _meeting(report: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """How the file relates to what the dataset had."""
    overlaps = {side: met for side, met in report.get("overlap", {}).items() if met}
    known = [f"{met['shared']:,} of its {met['ids']:,} {side}" for side, met in overlaps.items()]
    if repeated := report.get("repeated"):
        changed = f" ({report['changed']:,} with another value)" if report["changed"] else ""
        known.append(output.counted(repeated, "interaction") + changed)
    if known:
        yield "had before", ", ".join(known)
    for met in overlaps.values():
        if met["cause"]:
            yield "warning", met["cause"]


def undone(job: dict[str, Any]) -> None:
    result = job["result"]
    removed, restored = (
        ", ".join(
            output.counted(n, kind.removesuffix("s")) for kind, n in result[part].items() if n
        )
        for part in ("removed", "restored")
    )
    output.say(f"Undid the import, and removed {removed or 'nothing'}.")
    if restored:
        output.say(f"Restored the earlier properties of {restored}.")
    if kept := result["keptInteractions"]:
        output.say(f"Kept {output.counted(kept, 'interaction')} that came in another way too.")


def listing(imports: list[dict[str, Any]]) -> None:
    if not imports:
        output.say("There are no imports.")
        return
    output.table(
        ["=job", "from", "=holds", "=imported"],
        (
            [e["id"], e["name"] or e["source"], _holdings(e), output.local_time(e["createdAt"])]
            for e in imports
        ),
    )


def _holdings(entry: dict[str, Any]) -> str:
    kind, status = entry["kind"], entry["status"]
    noun = "event" if kind == "interactions" else kind.removesuffix("s")
    return output.counted(entry["report"].get(kind, 0), noun) if status == "stored" else status


def preview(answer: dict[str, Any]) -> None:
    if answer["file"]:
        output.say(output.shown(answer["file"]), style="dim")
    if answer["columns"]:
        output.table(
            [">", "column", "=read as", "examples"],
            (
                [number, column["name"], _use(column), column["examples"]]
                for number, column in enumerate(answer["columns"], 1)
            ),
        )
    rows = [{"id": row["id"]} | row["values"] if "values" in row else row for row in answer["rows"]]
    if rows:
        names = list(dict.fromkeys(name for row in rows for name in row))
        output.say()
        output.table([f" {name}" for name in names], ([row.get(n) for n in names] for row in rows))
    if answer["report"] and (remarks := list(_remarks(answer["report"]))):
        output.say()
        if not answer["complete"]:
            output.say(f"In the first {output.counted(answer['report']['rows'], 'row')}:")
        output.facts(_reworded(remarks, answer["kind"]))


def _use(column: dict[str, Any]) -> Any:
    return f"{column['type']} property" if column.get("type") else column["role"]


def raise_for_question(answer: dict[str, Any]) -> None:
    if question := answer["question"]:
        choices, columns = ", ".join(map(shlex.quote, question["choices"])), answer["columns"]
        is_told = question["choices"] == [column["name"] for column in columns] or all(
            choice in question["message"] for choice in question["choices"]
        )
        offer = "" if is_told else f" {flag_for(question['option'])} may be: {choices}."
        raise CommandError(in_command_line_terms(question["message"]) + offer)
