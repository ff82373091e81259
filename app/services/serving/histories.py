"""One user's events as they are right now."""

from typing import NamedTuple

import numpy as np

from app.infra.database import Query
from app.infra.event_loop import is_on_loop, leave_loop
from app.services.service import Session
from recengine.arrays import Array
from recengine.data.histories import Histories

_MOST_EVENTS_ON_LOOP = 2000
_NO_LIMIT = 2**31 - 1

_EVENT = np.dtype(
    [("items", np.int32), ("values", np.float32), ("kinds", np.int8), ("times", np.int64)]
)
_OF_USER = Query(
    "SELECT item_key, value, kind, time FROM events WHERE dataset = :dataset AND user_key = :user "
    "AND source <= :published ORDER BY time, item_key, kind LIMIT :limit"
)
_USERS_OF_ITEM = Query(
    "SELECT DISTINCT user_key FROM events WHERE dataset = :dataset AND item_key = :item "
    "AND source <= :published"
)


class LiveHistory(NamedTuple):
    events: Array

    @classmethod
    def read(cls, session: Session, user: int | None) -> "LiveHistory":
        limit = _MOST_EVENTS_ON_LOOP if is_on_loop() else _NO_LIMIT
        rows = [] if user is None else session.run(_OF_USER, user=user, limit=limit).fetchall()
        if len(rows) == limit:
            leave_loop()
        return cls(np.array(rows, _EVENT))

    @property
    def item_keys(self) -> Array:
        return self.events["items"]

    def for_scorer(self, session: Session, positions: Array, item_count: int) -> Histories:
        """`positions` has one for each event. Events whose items the scorer lacks are left out."""
        known = self.events
        is_known = positions.view(np.uint32) < item_count  # -1 becomes huge
        if np.count_nonzero(is_known) < len(known):
            known, positions = known[is_known], positions[is_known]
        return Histories.from_sorted(
            np.array([0, len(known)]),
            item_count,
            session.config.settings.feedback,
            items=np.ascontiguousarray(positions),
            values=known["values"],
            kinds=known["kinds"],
            times=known["times"],
        )


def users_of_item(session: Session, item: int) -> Array:
    return np.array(session.run(_USERS_OF_ITEM, item=item).fetchall(), np.int32).reshape(-1)
