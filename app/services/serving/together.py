"""Reading several waiting users' events in one trip, and solving their vectors in one call."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate

import numpy as np

from app.infra.dialects import EVENT
from app.infra.event_loop import NeedsThreadError
from app.services.service import STATE_BY_KEY, Session, State
from app.services.serving.handover import answering_model
from app.services.serving.histories import LiveHistory
from app.services.serving.rankings import item_lineup
from recengine.errors import RecengineError
from recengine.scoring.shortlists import FactorShortlister


def read_together(
    session: Session, users: Sequence[str], listed_for: Sequence[str]
) -> dict[str, LiveHistory] | None:
    """Also brings the session's state up to date. `listed_for` are those of them who want items.

    None, if the dataset's configuration or imports have changed since that state, or it is gone.
    """
    row, histories = LiveHistory.read_beside(session, users, STATE_BY_KEY)
    if row is None or _basis(state := State(*row)) != _basis(session.state):
        return None
    session.state = state
    if len(listed_for) > 1:
        with suppress(NeedsThreadError, RecengineError):  # each request meets it again, if at all
            own = {user: histories[user] for user in listed_for if user in histories}
            histories |= _with_shortlists(session, own)
    return histories


def _basis(state: State) -> tuple[int, int]:
    """What admitting callers and reading their events rely on."""
    return state.config_revision, state.published_import


def _with_shortlists(session: Session, histories: dict[str, LiveHistory]) -> dict[str, LiveHistory]:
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
