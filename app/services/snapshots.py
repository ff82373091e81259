"""A dataset's stored rows as the library's `Dataset`."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from app.services.catalogue import Catalogue
from app.services.entities import ITEMS, USERS
from app.services.service import Session
from recengine import Dataset
from recengine.algorithms.base import Need
from recengine.arrays import Array, offsets_of
from recengine.data.histories import NO_SESSION, Histories
from recengine.data.vocabulary import Vocabulary

_EVENTS = pa.schema(
    {
        "user_key": pa.int32(),
        "item_key": pa.int32(),
        "value": pa.float32(),
        "kind": pa.int8(),
        "time": pa.int64(),
        "session": pa.string(),
    }
)


def read_histories(
    session: Session, user_count: int, item_count: int, first_user: int = 0
) -> Histories:
    """The visible events of users with consecutive keys. Items are numbered by their keys."""
    state = session.state
    rows = session.service.database.dialect.read_table(
        session.connection,
        f"SELECT {', '.join(_EVENTS.names)} FROM events WHERE dataset = {state.key} "
        f"AND user_key >= {first_user} AND user_key < {first_user + user_count} "
        f"AND source <= {state.published_import} ORDER BY user_key, time, item_key, kind",
        _EVENTS,
    )
    sessions = rows["session"].dictionary_encode().combine_chunks().indices.fill_null(NO_SESSION)
    return Histories.from_sorted(
        offsets_of(np.bincount(rows["user_key"].to_numpy() - first_user, minlength=user_count)),
        item_count,
        session.config.settings.feedback,
        items=rows["item_key"].to_numpy(),
        values=rows["value"].to_numpy(),
        kinds=rows["kind"].to_numpy(),
        times=rows["time"].to_numpy(),
        sessions=sessions.to_numpy(),
    )


def read_dataset(session: Session, needs: Collection[Need]) -> tuple[Dataset, Array]:
    """The data as of `session.state` afterwards, and the key of each of its items."""
    with session.snapshot():
        users, items = (
            Catalogue.load(session, side, with_properties=f"{side.entity} properties" in needs)
            for side in (USERS, ITEMS)
        )
        histories = read_histories(session, len(users), len(items))
    user_keys, item_keys = np.flatnonzero(users.alive), np.flatnonzero(items.alive)
    if len(user_keys) < len(users):
        histories = histories.take(user_keys)
    if len(item_keys) < len(items):
        positions = np.where(items.alive, np.cumsum(items.alive) - 1, -1).astype(np.int32)
        histories = histories.renumbered(positions, len(item_keys))
    data = Dataset(
        Vocabulary(users.ids.ids.take(user_keys)),
        Vocabulary(items.ids.ids.take(item_keys)),
        histories,
        items.properties.take(item_keys),
        users.properties.take(user_keys),
    )
    return data, item_keys
