"""Predicted ratings, from each user's events as they are now."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from app.errors import ConflictError
from app.services.entities import in_chunks
from app.services.service import Session
from app.services.serving import lineups
from app.services.serving.handover import answering_model
from app.services.serving.histories import LiveHistory

_USERS_A_TRIP = 200


def predict(
    session: Session, model_id: str | None, pairs: Sequence[tuple[str, str]]
) -> tuple[str, list[float]]:
    """The model that answered, and a rating on the dataset's scale for each user and item."""
    model_id = model_id or answering_model(session)
    if model_id is None:
        raise ConflictError("The dataset has no model. Train a rating model, such as biased-mf.")
    items = lineups.items_by_model(session, model_id)
    assert items.model is not None
    scorer, positions = items.model.rating_scorer, items.model.items.find(item for _, item in pairs)
    positions[~np.append(items.lineup.alive, False)[positions]] = -1  # deleted ones are unknown
    places_of = defaultdict(list)
    for place, (user, _) in enumerate(pairs):
        places_of[user].append(place)
    ratings = np.empty(len(pairs))
    for users in in_chunks(list(places_of), _USERS_A_TRIP):
        for user, live in LiveHistory.read_all(session, users).items():
            places, history = places_of[user], items.history_of(session, live)
            rows = np.zeros(len(places), np.intp)
            ratings[places] = scorer.predict(history, rows, positions[places])
    return model_id, ratings.round(4).tolist()
