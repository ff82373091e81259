"""Solving the vectors of several waiting users in one call."""

from itertools import accumulate

import numpy as np

from app.infra.dialects import EVENT
from app.services.service import Session
from app.services.serving.handover import answering_model
from app.services.serving.histories import LiveHistory
from app.services.serving.rankings import item_lineup
from recengine.scoring.shortlists import FactorShortlister


def with_shortlists(session: Session, histories: dict[str, LiveHistory]) -> dict[str, LiveHistory]:
    """For the model that answers by default, if it is one of factors."""
    if len(histories) < 2 or (model_id := answering_model(session)) is None:
        return histories
    items = item_lineup(session, model_id)
    if not isinstance(items.shortlister, FactorShortlister):
        return histories
    each = [live.events for live in histories.values()]
    # As bytes, since NumPy is slow to concatenate records.
    joined = LiveHistory(None, np.frombuffer(b"".join([own.tobytes() for own in each]), EVENT))
    offsets = np.array([0, *accumulate(map(len, each))])
    positions = items.lineup.positions_of(joined.item_keys)
    shortlists = items.shortlister.for_histories(
        joined.for_scorer(session, positions, items.lineup.scored, offsets)
    )
    return {
        user_id: LiveHistory(live.user, live.events, {items: shortlist})
        for (user_id, live), shortlist in zip(histories.items(), shortlists, strict=True)
    }
