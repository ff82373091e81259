"""A dataset's rows, a model's vectors and a job's trials, each as a stream of small tables.

Every stream gives at least one table, and raises what is wrong with the request before that one.
"""

from collections.abc import Generator, Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic.alias_generators import to_camel
from pydantic_core import from_json, to_json
from sqlalchemy import Column

from app.infra.tables import events, users
from app.services import entities, jobs, models
from app.services.catalogue import Catalogue
from app.services.entities import ITEMS, SIDES, USERS, Side
from app.services.export_files import with_types
from app.services.service import Service, Session
from app.services.serving.lineups import ItemLineup, items_by_model
from app.services.snapshots import read_histories
from app.services.sweeps import LAST_KEY, Span, span_from
from app.services.uploads import ImportKind
from recengine.arrays import Array
from recengine.data.feedback import Kind
from recengine.data.histories import NO_TIME, Histories
from recengine.data.properties import Properties
from recengine.scoring import embeddings

Tables: TypeAlias = Generator[pa.Table, None, None]

_EVENTS_A_PAGE = 100_000
_ENTITIES_A_PAGE = 5000

_ENTITIES = pa.schema({"key": pa.int32(), "id": pa.string(), "properties": pa.large_string()})
_EVENTS = pa.schema(
    {
        "user_key": pa.int32(),
        "item_key": pa.int32(),
        "kind": pa.int8(),
        "value": pa.float64(),
        "time": pa.int64(),
        "session": pa.string(),
        "details": pa.string(),
    }
)
_KIND_NAMES = pa.array([to_camel(kind.name.lower()) for kind in Kind])
_TIMESTAMP = pa.timestamp("us", "UTC")


def dataset_rows(service: Service, dataset: str, part: ImportKind) -> Tables:
    """As they were at one moment, however long the reader takes."""
    with service.open(dataset) as session, session.snapshot():
        yield from _events(session) if part == "interactions" else _entities(session, SIDES[part])


def _spans(session: Session, column: Column[Any], rows: int) -> Iterator[Span]:
    span = Span(-1, -1)
    while span.last < LAST_KEY:
        yield (span := span_from(session, column, span.last + 1, rows))


def _read(
    session: Session, table: str, span: Span, order: str, schema: pa.Schema, columns: str = ""
) -> pa.Table:
    state, key = session.state, order.partition(",")[0]
    return session.service.database.dialect.read_table(
        session.connection,
        f"SELECT {columns or ', '.join(schema.names)} FROM {table} WHERE dataset = {state.key} "
        f"AND {key} BETWEEN {span.first} AND {span.last} AND source <= {state.published_import} "
        f"ORDER BY {order}",
        schema,
    )


def _entity_page(
    session: Session, side: Side, span: Span, with_properties: bool
) -> tuple[Array, pa.Array, Properties]:
    """The keys, ids and properties of those that exist."""
    types = session.config.types[side.entity] if with_properties else {}
    columns = "" if types else "key, id, NULL AS properties"
    rows = _read(session, side.table.name, span, "key", _ENTITIES, columns)
    rows = rows.filter(rows["id"].is_valid())
    values = Properties.empty(len(rows))
    if types:
        values = Properties.from_rows(
            types, from_json(f"[{','.join(rows['properties'].to_pylist())}]")
        )
    return rows["key"].to_numpy(), rows["id"].combine_chunks(), values


def _events(session: Session) -> Tables:
    item_ids = Catalogue.load(session, ITEMS, with_properties=False).ids.ids
    for span in _spans(session, events.c.user_key, _EVENTS_A_PAGE):
        rows = _read(session, "events", span, "user_key, time, item_key, kind", _EVENTS)
        times = pc.if_else(pc.equal(rows["time"], NO_TIME), None, rows["time"])
        yield pa.table(
            {
                "user_id": ids_of(session, USERS, rows["user_key"].to_numpy()),
                "item_id": item_ids.take(rows["item_key"]).cast(pa.string()),
                "type": _KIND_NAMES.take(rows["kind"]),
                "value": rows["value"],
                "timestamp": times.cast(_TIMESTAMP),
                "session_id": rows["session"],
                "details": rows["details"],
            }
        )


def _entities(session: Session, side: Side) -> Tables:
    for span in _spans(session, side.table.c.key, _ENTITIES_A_PAGE):
        _, ids, values = _entity_page(session, side, span, with_properties=True)
        columns = [
            pc.round(pc.multiply(column, 1e6)).cast(pa.int64()).cast(_TIMESTAMP)
            if values.types[name] == "timestamp"
            else column
            for name, column in values.columns.items()
        ]
        key = side.id_name if f"{side.entity}_id" in values.types else f"{side.entity}_id"
        yield with_types(pa.table([ids, *columns], [key, *values.types]), values.types)


def ids_of(session: Session, side: Side, keys: Array) -> pa.Array:
    """Of keys that lie close together. Null for those who have been deleted."""
    span = Span(int(keys.min(initial=LAST_KEY)), int(keys.max(initial=0)))
    existing, ids, _ = _entity_page(session, side, span, with_properties=False)
    return ids.take(pc.index_in(keys, pa.array(existing)))


class UserPage(NamedTuple):
    keys: Array
    ids: pa.Array
    histories: Histories
    """As the model numbers items."""
    share_done: float


def user_histories(
    session: Session, items: ItemLineup, users_a_page: int = _ENTITIES_A_PAGE
) -> Iterator[UserPage]:
    lineup, described = items.lineup, items.shortlister.scorer.uses_user_properties
    positions = lineup.positions_of(np.arange(len(lineup.catalogue)))
    positions = np.where(positions < lineup.scored, positions, -1).astype(np.int32)
    for span in _spans(session, users.c.key, users_a_page):
        with session.snapshot():
            user_count, item_count = (entities.next_key(session, side) for side in (USERS, ITEMS))
            keys, ids, values = _entity_page(session, USERS, span, described)
            size = max(0, min(span.last + 1, user_count) - span.first)
            histories = read_histories(session, size, item_count, span.first)
        newer = (0, max(0, item_count - len(positions)))
        histories = histories.take(keys - span.first).renumbered(
            np.pad(positions, newer, constant_values=-1), lineup.scored
        )
        done = min(1, (span.last + 1) / max(user_count, 1))
        yield UserPage(keys, ids, histories.with_properties(values if described else None), done)


def vectors(service: Service, dataset: str, model_id: str, of: Literal["items", "users"]) -> Tables:
    """Users' vectors are solved from their events as they are now."""
    with service.open(dataset) as session:
        models.find(session, model_id)
        items = items_by_model(session, model_id)
        scorer, lineup = items.shortlister.scorer, items.lineup
        if of == "users":
            for _, ids, histories, _ in user_histories(session, items):
                found = embeddings.of_users(scorer, histories)
                rows = np.flatnonzero(found.known)
                yield _vector_table(USERS, ids.take(rows), found, rows)
            return
    found = embeddings.of_items(scorer)
    rows = np.flatnonzero(found.known & lineup.alive[: lineup.scored])
    for some in np.split(rows, range(_ENTITIES_A_PAGE, len(rows), _ENTITIES_A_PAGE)):
        yield _vector_table(ITEMS, lineup.catalogue.ids.ids.take(lineup.keys[some]), found, some)


def _vector_table(side: Side, ids: pa.Array, found: embeddings.Embeddings, rows: Array) -> pa.Table:
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * found.vectors.shape[1]
    numbers = found.vectors[rows].astype(np.float32).ravel()
    return pa.table(
        {
            f"{side.entity}_id": ids.cast(pa.string()),
            "vector": pa.ListArray.from_arrays(offsets, numbers),
            "bias": found.biases[rows].astype(np.float32),
        }
    )


def trials(service: Service, job_id: str) -> Tables:
    """A row for each, with a column for each parameter and each metric."""
    with service.open(jobs.find(service, job_id)["dataset"]) as session:
        records = jobs.list_trials(session.connection, job_id)
    rows = [_flattened(record) for record in records]
    names = dict.fromkeys(["number", "algorithm", "status", *(n for row in rows for n in row)])
    yield pa.table({name: _column([row.get(name) for row in rows]) for name in names})


def _flattened(record: dict[str, Any]) -> dict[str, Any]:
    nested = {name: values for name, values in record.items() if isinstance(values, dict)}
    return {name: value for name, value in record.items() if name not in nested} | {
        f"{name}.{key}": value for name, values in nested.items() for key, value in values.items()
    }


def _column(values: list[Any]) -> pa.Array:
    """Two algorithms may give one name to parameters of different types."""
    types = {type(value) for value in values if value is not None}
    if types == {bool} or (types and types <= {int, float}):
        return pa.array(values)
    texts = (v if v is None or isinstance(v, str) else to_json(v).decode() for v in values)
    return pa.array(texts, pa.string())
