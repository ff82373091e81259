"""Reading a table of interactions into columns of distinct events."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recengine.arrays import Array
from recengine.data import cells
from recengine.data.columns import KIND_OF_VALUE, find_roles, header_merit, plain_name
from recengine.data.feedback import Kind
from recengine.data.histories import NO_SESSION, NO_TIME
from recengine.data.rows import Rows, SkippedRows, read_rows
from recengine.data.sources import Source
from recengine.data.vocabulary import Vocabulary
from recengine.errors import InvalidInputError

_KIND_NAMES = {
    Kind.DETAIL_VIEW: "view detailview pageview productview viewitem viewed click clicked open read "
    "play played listen watch watched",
    Kind.PURCHASE: "purchase purchased buy bought order ordered transaction checkout",
    Kind.RATING: "rating rate rated review",
    Kind.CART_ADDITION: "cart cartaddition addtocart addcart basket addtobasket",
    Kind.BOOKMARK: "bookmark like liked favorite favourite fav wishlist addtowishlist save star",
    Kind.VIEW_PORTION: "viewportion portion",
}
_KINDS = {
    name + plural: kind
    for kind, names in _KIND_NAMES.items()
    for name in names.split()
    for plural in ("", "s")
}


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

    def __len__(self) -> int:
        return len(self.users)


def read_events(source: Source) -> Events:
    names = source.header(partial(header_merit, options=source.options))
    roles = find_roles(names, source.options)
    skipped = SkippedRows(source)
    style = cells.TimeStyle(source.options.day_first)
    parts = [_read_batch(rows, roles, style, skipped) for rows in read_rows(source, names)]
    left_out = skipped.report()
    usable = sum(len(part) for part in parts)
    if not usable:
        reasons = "".join(f" {entry['rows']:,} rows: {entry['reason']}." for entry in left_out)
        raise InvalidInputError(f"There are no interactions below the header.{reasons}")

    table = pa.concat_tables(parts)
    del parts
    (user_ids, users), (item_ids, items), (session_ids, sessions) = (
        _numbered(table[name]) for name in ("user", "item", "session")
    )
    columns = {name: table[name].to_numpy() for name in ("values", "kinds", "times")}
    del table
    users, columns = _merge_repeats(users, columns | {"items": items, "sessions": sessions})
    report = {
        "columns": {role: names[column] for role, column in roles.items()},
        "rows": usable + sum(entry["rows"] for entry in left_out),
        "merged": usable - len(users),
        "skipped": left_out,
    }
    return Events(user_ids, item_ids, session_ids, users, columns, report)


def _read_batch(
    rows: Rows, roles: dict[str, int], style: cells.TimeStyle, skipped: SkippedRows
) -> pa.Table:
    users, items = (rows.read(roles[role], cells.as_ids) for role in ("user", "item"))
    has_user, has_item = (ids.is_valid().to_numpy(zero_copy_only=False) for ids in (users, items))
    skipped.add("no user id", rows, ~has_user & has_item)
    skipped.add("no item id", rows, has_user & ~has_item)
    is_header = pc.and_(
        pc.equal(users, rows.names[roles["user"]]), pc.equal(items, rows.names[roles["item"]])
    )
    is_header = is_header.fill_null(False).to_numpy(zero_copy_only=False)
    skipped.add("the header again, as in joined files", rows, is_header)
    complete = has_user & has_item & ~is_header
    rows, users, items = rows.where(complete), users.filter(complete), items.filter(complete)

    value_name = plain_name(rows.names[roles["value"]]) if "value" in roles else ""
    kinds = np.full(len(rows), KIND_OF_VALUE.get(value_name, Kind.DETAIL_VIEW), np.int8)
    if "type" in roles:
        kinds = rows.read(roles["type"], partial(_as_kinds, has_values="value" in roles))
    values = np.ones(len(rows), np.float32)
    if "value" in roles:
        values = rows.read(roles["value"], partial(_as_values, kinds=kinds))
    times = np.full(len(rows), NO_TIME)
    if "timestamp" in roles:
        times = rows.read(roles["timestamp"], partial(_as_event_times, style=style))
    sessions = pa.nulls(len(rows), pa.string())
    if "session" in roles:
        sessions = rows.read(roles["session"], cells.as_ids)

    unrated = np.isnan(values)
    returned = (values < 0) & (kinds != Kind.RATING)
    skipped.add("a rating without a value", rows, unrated)
    skipped.add("a negative amount, such as a return", rows, returned)
    ids = {"user": users, "item": items, "session": sessions}
    table = pa.table(ids | {"values": values, "kinds": kinds, "times": times})
    return table.filter(~(unrated | returned))


def _as_kinds(column: pa.Array, has_values: bool) -> Array:
    names = cells.as_text(column).fill_null("").dictionary_encode()
    known = [_KINDS.get(plain_name(name), -1) for name in names.dictionary.to_pylist()]
    kinds: Array = np.array(known, np.int8)[names.indices.to_numpy()]
    cells.refuse(
        kinds < 0,
        "is not a known event type. Use view, purchase, rating, cart, bookmark or portion, or set "
        "typeColumn to nothing to read every row alike",
    )
    if not has_values:
        cells.refuse(kinds == Kind.RATING, "needs a column of ratings. Name it with valueColumn")
    return kinds


def _as_values(column: pa.Array, kinds: Array) -> Array:
    """An empty amount is 1; an empty rating is NaN."""
    values = np.array(cells.as_numbers(column), np.float32)
    cells.refuse((kinds == Kind.VIEW_PORTION) & (values > 1), "is not a portion from 0 to 1")
    values[np.isnan(values) & (kinds != Kind.RATING)] = 1
    return values


def _as_event_times(column: pa.Array, style: cells.TimeStyle) -> Array:
    times = cells.as_times(column, style)
    cells.refuse(pc.less(times, 0), "is before 1970. Leave the cell empty if the time is unknown")
    filled: Array = times.fill_null(NO_TIME).to_numpy()
    return filled


def _numbered(ids: pa.ChunkedArray) -> tuple[Vocabulary, Array]:
    encoded = ids.dictionary_encode().combine_chunks()
    return Vocabulary(encoded.dictionary), encoded.indices.fill_null(NO_SESSION).to_numpy()


def _merge_repeats(users: Array, columns: dict[str, Array]) -> tuple[Array, dict[str, Array]]:
    """Rows that are the same event sum their amounts; the last rating or largest portion wins."""
    item_count = int(columns["items"].max()) + 1
    keys = (users.astype(np.int64) * item_count + columns["items"]) * len(Kind) + columns["kinds"]
    order = np.lexsort((columns["times"], keys))
    keys, times = keys[order], columns["times"][order]
    starts = np.flatnonzero(np.r_[True, (keys[1:] != keys[:-1]) | (times[1:] != times[:-1])])
    last = order[np.r_[starts[1:], len(order)] - 1]
    merged = {name: column[last] for name, column in columns.items()}
    if len(last) < len(order):
        values = columns["values"][order]
        merged["values"] = np.select(
            [merged["kinds"] == Kind.RATING, merged["kinds"] == Kind.VIEW_PORTION],
            [merged["values"], np.maximum.reduceat(values, starts)],
            np.add.reduceat(values, starts),
        )
    return users[last], merged
