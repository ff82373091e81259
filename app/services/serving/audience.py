"""A dataset's likes in memory: for recommending users, and for answering without a model."""

import logging
import threading
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from app.infra.tables import events
from app.services.entities import ITEMS, USERS, next_key
from app.services.service import Session
from app.services.serving.lagging import Lagging
from app.services.snapshots import read_histories
from app.services.sweeps import span_to
from recengine.arrays import Array, offsets_of
from recengine.data.pairs import Pairs
from recengine.scoring.cooccurrence import CooccurrenceScorer

logger = logging.getLogger(__name__)

# A like takes 16 bytes. So a copy fills a quarter of the budget, and half while it is replaced.
_BUDGET_BYTES_A_LIKE = 64
_FEW_LIKES = 1_000_000

_reading_many = threading.Lock()  # the budget only learns of a copy once it is whole


@dataclass(frozen=True, eq=False)
class Audience:
    """Users and items are numbered by their keys."""

    scorer: CooccurrenceScorer
    popularity: Array
    """The share of users who like each item."""
    activity: Array
    """The share of items that each user likes."""

    @property
    def nbytes(self) -> int:
        return self.scorer.nbytes + self.popularity.nbytes + self.activity.nbytes


def _read_likes(session: Session) -> tuple[Pairs, int]:
    """Of the newest users, as far as they fit; and how many users those are."""
    most = max(session.service.memory.budget // _BUDGET_BYTES_A_LIKE, _FEW_LIKES)
    users, items = next_key(session, USERS), next_key(session, ITEMS)
    lengths, parts = np.zeros(users, np.int32), [np.zeros(0, np.int32)]
    unread, count = users, 0
    with ExitStack() as turn:
        while unread and count < most:
            first = span_to(session, events.c.user_key, unread - 1).first
            liked = read_histories(session, unread - first, items, first).liked
            lengths[first:unread] = liked.lengths
            parts.append(liked.columns.copy())  # or it would keep room for every event
            if count <= _FEW_LIKES < count + len(liked.columns):
                turn.enter_context(_reading_many)
            unread, count = first, count + len(liked.columns)
    if unread:
        logger.warning(
            "The likes of %s do not fit in memory, so lists of users and lists without a model go "
            "by its newest %d of %d users. Raise RECENGINE_MODEL_MEMORY_BYTES to use more.",
            *(session.state.id, users - unread, users),
        )
    ones = np.broadcast_to(np.float32(1), count)
    return Pairs(offsets_of(lengths), np.concatenate(parts[::-1]), ones, items), users - unread


def _load(session: Session) -> Audience:
    with session.snapshot():
        liked, users = _read_likes(session)
    scorer = CooccurrenceScorer.of(liked)
    popularity = np.diff(scorer.by_item.indptr) / max(users, 1)
    activity = liked.lengths / max(liked.width, 1)
    return Audience(scorer, popularity.astype(np.float32), activity.astype(np.float32))


AUDIENCE = Lagging(_load, lambda state: state.revision, lambda audience: [audience])
