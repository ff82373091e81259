"""All of a dataset's likes in memory: for recommending users, and for answering without a model."""

import contextlib
import threading
import time
from dataclasses import dataclass
from typing import Self

import numpy as np

from app.errors import ServiceError
from app.services.entities import ITEMS, USERS, next_key
from app.services.service import Service, Session, State
from app.services.snapshots import read_histories
from recengine.algorithms.popular import popularity
from recengine.arrays import Array
from recengine.scoring.cooccurrence import CooccurrenceScorer

# Loading is never put off if it is this quick; otherwise it gets at most a tenth of the time.
_INSTANT_SECONDS = 0.02
_REST_FACTOR = 10
_LONGEST_WAIT_SECONDS = 0.25


@dataclass(frozen=True, eq=False)
class Audience:
    """Users and items are numbered by their keys. On large data it lags behind live events."""

    state: State
    scorer: CooccurrenceScorer
    popularity: Array
    activity: Array
    """The share of items that each user likes."""
    load_seconds: float
    loaded_at: float

    @classmethod
    def current(cls, session: Session, in_background: bool = False) -> Self:
        def is_fresh(known: Self) -> bool:
            if known.state.published_import < session.state.published_import:
                return False
            if known.state.revision >= session.state.revision or known._is_resting():
                return True
            if known.load_seconds < _LONGEST_WAIT_SECONDS or in_background:
                return False
            _refresh_in_background(session.service, session.key)
            return True

        name = ("audience", session.key)
        audience: Self = session.service.memory.get(name, is_fresh, lambda _: cls._load(session))
        return audience

    def _is_resting(self) -> bool:
        rest = self.load_seconds * _REST_FACTOR
        return self.load_seconds > _INSTANT_SECONDS and time.monotonic() < self.loaded_at + rest

    @classmethod
    def _load(cls, session: Session) -> Self:
        started = time.monotonic()
        with session.snapshot():
            sizes = (next_key(session, side) for side in (USERS, ITEMS))
            histories = read_histories(session, *sizes)
        scorer = CooccurrenceScorer.of(histories.liked)
        activity = (histories.liked.lengths / max(histories.item_count, 1)).astype(np.float32)
        ended = time.monotonic()
        return cls(session.state, scorer, popularity(histories), activity, ended - started, ended)


_refreshing = threading.Lock()


def _refresh_in_background(service: Service, dataset: int) -> None:
    def refresh() -> None:
        try:
            with contextlib.suppress(ServiceError), service.open(dataset) as session:
                Audience.current(session, in_background=True)
        finally:
            _refreshing.release()

    if _refreshing.acquire(blocking=False):
        threading.Thread(target=refresh, daemon=True).start()
