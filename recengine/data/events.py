"""Reading a table of interactions into columns of distinct events."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recengine.arrays import Array
from recengine.data import cells
from recengine.data.coded import Coded, Coder
from recengine.data.columns import describing_columns, find_roles, header_merit
from recengine.data.event_properties import read_item_properties
from recengine.data.event_times import EventTimes
from recengine.data.feedback import Kind
from recengine.data.histories import NO_SESSION, NO_TIME
from recengine.data.ids import as_ids, without_decimal_zeros
from recengine.data.meaning import read_meaning
from recengine.data.properties import Properties, PropertyType
from recengine.data.questions import NoRowsError, listed
from recengine.data.rows import Rows, read_rows
from recengine.data.sources import Source
from recengine.data.vocabulary import Vocabulary

_NOBODY = [
    "null",
    "none",
    "nan",
    "na",
    "n/a",
    "<na>",
    "\\n",
    "-",
    "undefined",
    "guest",
    "anonymous",
]


@dataclass(frozen=True, eq=False)
class Events:
    """Events that are distinct by user, item, kind and time, and sorted by those.

    `columns` are those of `Histories`. Ids are numbered in the order in which they first appear.
    """

    user_ids: Vocabulary
    item_ids: Vocabulary
    session_ids: Vocabulary
    users: Array
    columns: dict[str, Array]
    report: dict[str, Any]
    item_properties: Properties = field(default_factory=Properties.empty)
    """What the table says about each of `item_ids`, to fill properties that are missing."""

    def __len__(self) -> int:
        return len(self.users)


def read_events(
    source: Source, declared: Mapping[str, PropertyType] = {}, keep_places: bool = False
) -> Events:
    """Columns that describe the item are read as the types `declared` for those properties.

    `keep_places` adds the column `places`, with each event's line or row.
    """
    names = source.header(partial(header_merit, options=source.options))
    roles = find_roles(names, source.options)
    describing = describing_columns(names, roles, source.options)
    if roles["user"] == roles.get("session") and source.options.user_column is None:
        source.findings.apply("sessionAsUser", "With no user column, each session is a user.")
    numbers, coded, times = _collect(source, roles, describing)
    by_role = {role: coded[column] for role, column in roles.items() if column in coded}

    user_ids = _read_ids(by_role["user"])
    meaning = read_meaning(source, numbers, by_role.get("type"), by_role.get("value"))
    keep = np.ones(len(numbers), bool)
    anonymous = _anonymous(by_role["user"], user_ids)
    for reason, marked in ({"no user id": anonymous} | meaning.left_out).items():
        source.findings.skip(reason, numbers[marked & keep])
        keep &= ~marked
    if not keep.any():
        raise _no_rows(source)

    user_ids, users = _numbered(user_ids, by_role["user"].codes, keep)
    item_ids, items = _numbered(_read_ids(by_role["item"]), by_role["item"].codes, keep)
    columns = {"users": users, "items": items, "values": meaning.values, "kinds": meaning.kinds}
    session_ids = Vocabulary([])
    if "session" in roles:
        sessions = by_role["session"]
        session_ids, columns["sessions"] = _numbered(_read_ids(sessions), sessions.codes, keep)
    if times is not None:
        columns["times"] = times
    if keep_places:
        columns["places"] = numbers
    properties, described, left_out = read_item_properties(
        [coded[column] for column in describing if column in coded], items, len(item_ids), declared
    )
    del by_role, coded, meaning, anonymous, users, items, times
    pa.default_memory_pool().release_unused()

    repeats = _merge_repeats(columns, keep, len(item_ids))
    count = len(columns["users"])
    for name, unknown in (("times", np.int64(NO_TIME)), ("sessions", np.int32(NO_SESSION))):
        if name not in columns:
            columns[name] = np.full(count, unknown)
    used = {entry["column"] for entry in described + left_out} | {names[n] for n in roles.values()}
    report = source.report(count + len(repeats)) | {
        "columns": {role: names[column] for role, column in roles.items()},
        "merged": len(repeats),
        "mergedExamples": source.findings.examples(numbers[repeats]),
        "properties": described,
        "skippedColumns": left_out
        + [{"column": name, "reason": "no role"} for name in names if name and name not in used],
    }
    users = columns.pop("users")
    return Events(user_ids, item_ids, session_ids, users, columns, report, properties)


def _collect(
    source: Source, roles: dict[str, int], describing: list[int]
) -> tuple[Array, dict[int, Coded], Array | None]:
    """Of the rows that have both ids: their numbers, the columns in use, and their times."""
    needed = {column for role, column in roles.items() if role not in ("timestamp", "clock")}
    coders = {column: Coder(source, column) for column in (*needed, *describing)}
    times = None
    if "timestamp" in roles:
        times = EventTimes(source, roles["timestamp"], roles.get("clock"))
    parts = []
    for batch in read_rows(source):
        rows = _with_ids(batch, roles)
        if not len(rows):
            continue
        parts.append(pa.array(rows.numbers).cast(pa.uint32()))  # Arrow gives memory back
        for column in set(describing) - needed:
            if pa.types.is_nested(rows.cells.column(column).type):
                coders.pop(column, None)
        for coder in coders.values():
            coder.add(rows)
        if times:
            times.add(rows)
    if not parts:
        raise _no_rows(source)
    numbers = np.concatenate(parts)
    del parts
    coded = {column: coder.finish(numbers) for column, coder in coders.items()}
    all_times = times.finish() if times else None
    pa.default_memory_pool().release_unused()
    return numbers, coded, all_times


def _with_ids(rows: Rows, roles: dict[str, int]) -> Rows:
    for role in ("user", "item"):
        rows = rows.without(cells.is_empty(rows.cells.column(roles[role])), f"no {role} id")
    return rows.without_header([roles["user"], roles["item"]])


def _no_rows(source: Source) -> NoRowsError:
    report = source.report(0)
    reasons = "".join(f" {entry['rows']:,} rows: {entry['reason']}." for entry in report["skipped"])
    return NoRowsError(f"There are no interactions below the header.{reasons}", report)


def _read_ids(column: Coded) -> pa.Array:
    ids = column.read(as_ids)
    if pa.types.is_floating(column.distinct.type):
        message = "Ids were floating-point numbers such as 17850.0, and were read as 17850."
        column.source.findings.apply("decimalIds", message, column.name, column.numbers)
    return without_decimal_zeros(ids, column.name, column.source.findings, column.numbers_with)


def _anonymous(column: Coded, ids: pa.Array) -> Array:
    """The rows whose user the caller calls nobody. Ids that only look like that are pointed out."""
    named = pa.array(column.source.options.anonymous_ids, pa.string())
    is_named = cells.marks(pc.is_in(ids, named))
    looks_so = cells.marks(pc.is_in(pc.ascii_lower(ids), pa.array(_NOBODY))) & ~is_named
    column.source.findings.apply(
        "placeholderIds",
        f"{listed(ids.filter(looks_so).to_pylist())} was kept as a user's id. If it stands for "
        "nobody, name it in anonymousIds.",
        column.name,
        column.numbers_with(looks_so),
    )
    anonymous: Array = is_named[column.codes]
    return anonymous


def _numbered(ids: pa.Array, codes: Array, keep: Array) -> tuple[Vocabulary, Array]:
    """The ids that kept rows have, and each row's position among them, or -1."""
    is_used = np.zeros(len(ids), bool)
    is_used[codes if keep.all() else codes[keep]] = True
    encoded = cells.null_where(pa.array(~is_used), ids).dictionary_encode()
    positions = encoded.indices.fill_null(-1).to_numpy()[codes]
    positions[~keep] = -1
    return Vocabulary(encoded.dictionary), positions


def _merge_repeats(columns: dict[str, Array], keep: Array, item_count: int) -> Array:
    """Replace the columns by their distinct, sorted events, and return the rows that were repeats.

    Rows that are the same event sum their amounts; the last rating or largest portion wins.
    """
    order, is_repeat = _sorted_events(columns, keep, item_count)
    repeats = np.sort(order[is_repeat])
    if len(repeats):
        is_first_of_several = ~is_repeat & np.r_[is_repeat[1:], False]
        involved = is_repeat | is_first_of_several
        rows, starts = order[involved], np.flatnonzero(is_first_of_several[involved])
        last, values = rows[np.r_[starts[1:], len(rows)] - 1], columns["values"][rows]
        kinds = columns["kinds"][last]
        columns["values"][last] = np.select(
            [kinds == Kind.RATING, kinds == Kind.VIEW_PORTION],
            [columns["values"][last], np.maximum.reduceat(values, starts)],
            np.add.reduceat(values, starts),
        )
        order = order[np.r_[~is_repeat[1:], True]]
    for name, column in columns.items():
        columns[name] = column[order]
    return repeats


def _sorted_events(columns: dict[str, Array], keep: Array, item_count: int) -> tuple[Array, Array]:
    """The kept rows by user, item, kind, time and place, and which equal the one before."""
    keys = columns["users"].astype(np.int64)
    for factor, name in ((item_count, "items"), (len(Kind), "kinds")):
        keys *= factor
        keys += columns[name]
    keys[~keep] = -1
    # An unstable sort is several times as fast, and leaves only the ties to put in order.
    order = np.argsort(keys)[len(keep) - np.count_nonzero(keep) :].astype(np.int32)
    keys = keys[order]
    is_repeat = np.r_[False, keys[1:] == keys[:-1]]
    del keys
    tied = np.flatnonzero(is_repeat | np.r_[is_repeat[1:], False])
    runs = np.cumsum(~is_repeat[tied])
    rows = (np.sort(runs << 32 | order[tied]) & 0xFFFFFFFF).astype(np.int32)
    if "times" in columns:
        times = columns["times"][rows]
        if ((times[1:] < times[:-1]) & (runs[1:] == runs[:-1])).any():
            by_time = np.lexsort((times, runs))
            rows, times = rows[by_time], times[by_time]
        is_repeat[tied[1:]] &= times[1:] == times[:-1]
    order[tied] = rows
    return order, is_repeat
