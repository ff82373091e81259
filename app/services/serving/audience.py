"""All of a dataset's likes in memory: for recommending users, and for answering without a model."""

from dataclasses import dataclass

import numpy as np

from app.services.entities import ITEMS, USERS, next_key
from app.services.service import Session
from app.services.serving.lagging import Lagging
from app.services.snapshots import read_histories
from recengine.algorithms.popular import popularity
from recengine.arrays import Array
from recengine.scoring.cooccurrence import CooccurrenceScorer


@dataclass(frozen=True, eq=False)
class Audience:
    """Users and items are numbered by their keys."""

    scorer: CooccurrenceScorer
    popularity: Array
    activity: Array
    """The share of items that each user likes."""


def _load(session: Session) -> Audience:
    with session.snapshot():
        histories = read_histories(session, next_key(session, USERS), next_key(session, ITEMS))
    activity = (histories.liked.lengths / max(histories.item_count, 1)).astype(np.float32)
    return Audience(CooccurrenceScorer.of(histories.liked), popularity(histories), activity)


AUDIENCE = Lagging(_load, lambda state: state.revision)
