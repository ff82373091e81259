"""For each endpoint: who the candidates are, how they score, and which are ruled out."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from app.infra.event_loop import leave_loop
from app.services.service import Session
from app.services.serving import lineups
from app.services.serving.content_fallback import content_shortlist
from app.services.serving.histories import LiveHistory, users_of_item
from app.services.serving.lineups import ItemLineup, Lineup
from app.services.serving.options import Question
from recengine.arrays import Array
from recengine.scoring.factors import FactorScorer
from recengine.scoring.popularity import PopularityScorer
from recengine.scoring.shortlists import NO_OPINION, Shortlist, from_scores

_MOST_ITEMS_ON_LOOP = 200_000
_MOST_LIKES_ON_LOOP = 20_000
_SIMILAR_ITEMS_FOR_USERS = 100
_LEAST_SHARE = 1e-4  # so the item still orders whatever the user's taste says nothing about
_NOTHING = np.zeros(0, np.int32)


@dataclass(eq=False)
class Ranking:
    lineup: Lineup
    shortlists: dict[str, Shortlist]
    """By what makes their scores. Each is asked only if those before it leave the list short."""
    similar_to: Callable[[int], Array]
    """From a scored position to every scored position's likeness to it."""
    seen: Array
    """Keys."""
    itself: int | None


def item_lineup(session: Session, model_id: str | None) -> ItemLineup:
    if model_id is not None:
        items = lineups.items_by_model(session, model_id)
    else:
        items = lineups.items_without_model(session)
    if items.audience is not None:
        is_quick = items.audience.scorer.by_user.nnz <= _MOST_LIKES_ON_LOOP
    else:
        is_quick = isinstance(items.shortlister.scorer, FactorScorer | PopularityScorer)
    if not is_quick or len(items.lineup.keys) > _MOST_ITEMS_ON_LOOP:
        leave_loop()
    return items


def _similar_items(session: Session, items: ItemLineup, position: int) -> Array:
    if not isinstance(items.shortlister.scorer, PopularityScorer):
        return items.shortlister.scorer.score_similar(np.array([position]))[0]  # type: ignore[no-any-return]
    # Popularity knows nothing of likeness, so co-occurrence stands in.
    other = lineups.items_without_model(session)
    scores = np.full(len(other.lineup.keys) + 1, -np.inf, np.float32)
    if (there := other.lineup.scored_position(items.lineup.keys[position])) is not None:
        scores[: other.lineup.scored] = _similar_items(session, other, there)
    likeness: Array = scores[other.lineup.positions_of(items.lineup.keys[: items.lineup.scored])]
    return likeness


def rank_items(
    session: Session, question: Question, model_id: str | None, live: LiveHistory, item: int | None
) -> Ranking:
    items = item_lineup(session, model_id)
    shortlister = items.shortlister
    impact = 0 if item is None or live.user is None else question.options.user_impact
    position = items.lineup.scored_position(item)
    if item is None or (position is None and impact):
        ready = live.shortlists.get(items)
        shortlist = ready or shortlister.for_history(items.history_of(session, live))
    elif position is None:
        shortlist = NO_OPINION
    elif impact:
        likeness = shortlister.scorer.score_similar(np.array([position]))[0]
        likeness[position] = -np.inf
        taste = shortlister.scorer.score_items(items.history_of(session, live))[0]
        shortlist = from_scores(_mixed(likeness, taste, impact))
    else:
        shortlist = shortlister.similar_to(position)
    shortlists = {"model": shortlist}
    if model_id is None:
        by_content = content_shortlist(session, items.lineup, live, item)
        shortlists = {"co-occurrence": shortlist, "content": by_content}
    return Ranking(
        items.lineup,
        shortlists,
        lambda position: _similar_items(session, items, position),
        live.item_keys,
        item,
    )


def _mixed(first: Array, second: Array, share: float) -> Array:
    """Each is scaled by its best score; where only one has an opinion, the other counts as 0."""
    mixed = np.zeros_like(first)
    for scores, weight in ((first, max(1 - share, _LEAST_SHARE)), (second, share)):
        if (best := scores.max(initial=0)) > 0:
            mixed += np.where(scores > -np.inf, scores, 0) * (weight / best)
    mixed[(first == -np.inf) & (second == -np.inf)] = -np.inf
    return mixed


def rank_users(
    session: Session, question: Question, model_id: str | None, live: LiveHistory, item: int | None
) -> Ranking:
    """Users score by how much they like the user's items, or those most like the item."""
    leave_loop()
    lineup, audience = lineups.users_by_activity(session)
    scorer, item_count = audience.scorer, len(audience.popularity)
    if item is None:
        weights = live.for_scorer(session, live.item_keys, item_count).liked.to_matrix()
    else:
        weights = _items_like(session, model_id, item, item_count)
    source = "co-occurrence" if item is None or model_id is None else "model"
    return Ranking(
        lineup,
        {source: from_scores(scorer.score_users(weights)[0])},
        lambda position: scorer.score_users(scorer.by_user[[position]])[0],
        _NOTHING if item is None else users_of_item(session, item),
        live.user,
    )


def _items_like(session: Session, model_id: str | None, item: int, width: int) -> sp.csr_matrix:
    items = item_lineup(session, model_id)
    weights = np.zeros((1, width), np.float32)
    if (position := items.lineup.scored_position(item)) is not None:
        shortlist = items.shortlister.similar_to(position)
        if isinstance(items.shortlister.scorer, PopularityScorer):
            shortlist = from_scores(_similar_items(session, items, position))
        positions, scores = shortlist(_SIMILAR_ITEMS_FOR_USERS, items.lineup.alive, None)
        keys = items.lineup.keys[positions]
        weights[0, keys[keys < width]] = scores[keys < width].clip(0)
    return sp.csr_matrix(weights)
