"""One user's events as they are right now."""

from typing import NamedTuple

import numpy as np
from sqlalchemy import select

from app.infra.database import Query
from app.infra.event_loop import is_on_loop, leave_loop
from app.infra.tables import events
from app.services.entities import ITEMS, events_of
from app.services.service import Session
from recengine.arrays import Array
from recengine.data.histories import Histories

_MOST_EVENTS_ON_LOOP = 2000
_NO_LIMIT = 2**31 - 1

_EVENT = np.dtype(
    [("items", np.int32), ("values", np.float32), ("kinds", np.int8), ("times", np.int64)]
)
_USER = "FROM users WHERE dataset = :dataset AND id = :id AND source <= :published"
# One round trip: the first row carries the user's key, and a time that sorts before any event's.
_OF_USER = Query(
    f"SELECT key, 0, 0, -2 {_USER} UNION ALL SELECT item_key, value, kind, time FROM events "
    f"WHERE dataset = :dataset AND user_key = (SELECT key {_USER}) AND source <= :published "
    "ORDER BY 4, 1, 3 LIMIT :limit"
)


class LiveHistory(NamedTuple):
    user: int | None = None
    """The key, if there is such a user."""
    events: Array = np.zeros(0, _EVENT)

    @classmethod
    def read(cls, session: Session, user_id: str | None) -> "LiveHistory":
        if user_id is None or "\0" in user_id:
            return cls()
        limit = _MOST_EVENTS_ON_LOOP if is_on_loop() else _NO_LIMIT
        rows = session.run(_OF_USER, id=user_id, limit=limit).fetchall()
        if len(rows) == limit:
            leave_loop()
        return cls(rows[0][0], np.fromiter(rows, _EVENT, len(rows))[1:]) if rows else cls()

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
    users = select(events.c.user_key).where(
        events_of(session, ITEMS, [item]), session.visible(events)
    )
    return np.array(session.execute(users).scalars().all(), np.int32)
