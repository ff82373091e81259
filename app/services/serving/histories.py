"""Users' events as they are right now."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import select

from app.infra.dialects import EVENT
from app.infra.event_loop import NeedsThreadError, is_on_loop
from app.infra.tables import events
from app.services.entities import ITEMS, events_of
from app.services.service import Session
from recengine.arrays import Array, offsets_of
from recengine.data.histories import Histories
from recengine.scoring.shortlists import Shortlist

_MOST_EVENTS_ON_LOOP = 2000
_NO_LIMIT = 2**31 - 2


class LiveHistory(NamedTuple):
    user: int | None = None
    """The key, if there is such a user."""
    events: Array = np.zeros(0, EVENT)
    shortlists: Mapping[object, Shortlist] = {}  # never changed
    """By lineup: those that were worked out together with other users'."""

    @classmethod
    def read(cls, session: Session, user_id: str | None) -> "LiveHistory":
        if user_id is None:
            return cls()
        if (found := cls.read_all(session, [user_id]).get(user_id)) is None:
            raise NeedsThreadError
        return found

    @classmethod
    def read_all(cls, session: Session, user_ids: Iterable[str]) -> dict[str, "LiveHistory"]:
        """On the event loop, long histories are left out."""
        return cls.read_beside(session, user_ids, "SELECT 1")[1]

    @classmethod
    def read_beside(
        cls, session: Session, user_ids: Iterable[str], query: str
    ) -> tuple[Any, dict[str, "LiveHistory"]]:
        """The query's one row or None, and in the same trip what `read_all` gives."""
        found = dict.fromkeys(user_ids, cls())
        limit = _MOST_EVENTS_ON_LOOP if is_on_loop() else _NO_LIMIT
        row, histories = session.service.database.dialect.read_histories(
            session.connection,
            [user_id for user_id in found if "\0" not in user_id],
            query,
            dataset=session.key,
            published=session.state.published_import,
            limit=limit,
        )
        for user_id, key, own in histories:
            found[user_id] = cls(key, own)
            if len(own) == limit:
                del found[user_id]
        return row, found

    @property
    def item_keys(self) -> Array:
        return self.events["items"]

    def for_scorer(
        self, session: Session, positions: Array, item_count: int, offsets: Array | None = None
    ) -> Histories:
        """`positions` has one for each event. Events whose items the scorer lacks are left out.

        `offsets` divides the events among several users.
        """
        known = self.events
        offsets = np.array([0, len(known)]) if offsets is None else offsets
        is_known = positions.view(np.uint32) < item_count  # -1 becomes huge
        if np.count_nonzero(is_known) < len(known):
            known, positions = known[is_known], positions[is_known]
            offsets = offsets_of(is_known)[offsets]
        return Histories.from_sorted(
            offsets,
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
