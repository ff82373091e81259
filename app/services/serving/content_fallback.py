"""Likeness by properties, for a dataset that has a catalogue but no model and few events."""

import numpy as np

from app.infra.event_loop import leave_loop
from app.services.catalogue import Catalogue
from app.services.entities import ITEMS
from app.services.service import Session
from app.services.serving.histories import LiveHistory
from app.services.serving.lagging import Lagging
from app.services.serving.lineups import ItemLineup, Lineup
from recengine.arrays import Array
from recengine.errors import InvalidInputError
from recengine.features.pipeline import FeatureParams, Pipeline
from recengine.scoring.profiles import ProfileScorer
from recengine.scoring.shortlists import Shortlist, Shortlister, from_scores

MOST_ITEMS = 50_000  # a request would wait too long for the features of more


def _load(session: Session) -> ItemLineup | None:
    catalogue = Catalogue.current(session, ITEMS)
    keys = np.flatnonzero(catalogue.alive)
    if len(keys) > MOST_ITEMS:
        return None
    try:
        pipeline, features = Pipeline.fit(catalogue.properties.take(keys), FeatureParams())
    except InvalidInputError:  # no property tells one item from another
        return None
    scorer = ProfileScorer(
        pipeline=pipeline, is_cold=np.ones(len(keys), bool), features=features.unit_rows()
    )
    lineup = Lineup.of(catalogue, keys, np.zeros(len(keys)))
    size = features.dense.nbytes + 2 * features.tokens.data.nbytes  # and as much for their columns
    return ItemLineup(lineup, Shortlister(scorer), None, scorer_bytes=size)


content_lineup = Lagging(
    _load, lambda state: state.items_revision, lambda items: items.parts() if items else ()
).current


def content_shortlist(
    session: Session, lineup: Lineup, live: LiveHistory, item: int | None
) -> Shortlist:
    """Items like this item, or else like the user's, by their positions in `lineup`."""

    def shortlist(count: int, allowed: Array, weights: Array | None) -> tuple[Array, Array]:
        scores = np.full(len(lineup.keys), -np.inf, np.float32)
        has_clue = item is not None or len(live.events)
        if has_clue and session.config.types["item"] and (items := content_lineup(session)):
            leave_loop()
            scorer, position = items.shortlister.scorer, items.lineup.scored_position(item)
            if item is None:
                own = scorer.score_items(items.history_of(session, live))[0]
            elif position is not None:
                own = scorer.score_similar(np.array([position]))[0]
            else:
                own = np.full(items.lineup.scored, -np.inf)
            scores[:] = np.append(own, -np.inf)[items.lineup.positions_of(lineup.keys)]
        return from_scores(scores)(count, allowed, weights)

    return shortlist
