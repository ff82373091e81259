"""Lining a model's items up with today's catalogue, which has lost some and gained others."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from app.services import image_vectors, models
from app.services.catalogue import Catalogue
from app.services.entities import ITEMS, USERS, values_of
from app.services.memory import Part
from app.services.service import Service, Session
from app.services.serving.audience import AUDIENCE, Audience
from app.services.serving.histories import LiveHistory
from recengine import Model
from recengine.arrays import Array
from recengine.data.histories import Histories
from recengine.data.properties import Properties
from recengine.data.vocabulary import Vocabulary
from recengine.scoring.factors import FactorScorer
from recengine.scoring.shortlists import Shortlister, shortlister_for

# Below any liked item's popularity: what training never met, newest first; then the unliked.
_UNMET_POPULARITY = 1e-12
_UNLIKED_POPULARITY = 1e-15
_REARRANGED_KEPT = 16
_NEIGHBOUR_BYTES, _MOST_NEIGHBOUR_BYTES = 1000, 50_000_000  # what a shortlister comes to remember


@dataclass(frozen=True, eq=False)
class Lineup:
    """Each candidate has a position: first those that can be scored, in the scorer's order."""

    catalogue: Catalogue
    scored: int
    keys: Array
    """By position. Where the candidate is not `alive`, its key means nothing."""
    alive: Array
    popularity: Array
    _positions: Array
    _rearranged: dict[int, tuple[Array, Array]] = field(default_factory=dict)

    @classmethod
    def of(cls, catalogue: Catalogue, scored_keys: Array, popularity: Array) -> Self:
        """A scored candidate's key is -1 if the catalogue lacks it."""
        is_alive = np.append(catalogue.alive, False)[np.minimum(scored_keys, len(catalogue))]
        is_unmet = catalogue.alive.copy()
        is_unmet[scored_keys[is_alive]] = False
        unmet = np.flatnonzero(is_unmet)
        keys = np.r_[np.where(is_alive, scored_keys, 0), unmet].astype(np.intp)
        alive = np.r_[is_alive, np.ones(len(unmet), bool)]
        positions = np.full(len(catalogue) + 1, -1, np.int32)
        positions[keys[alive]] = np.flatnonzero(alive)
        recency = _UNMET_POPULARITY * (1 + np.arange(len(unmet)) / max(len(unmet), 1))
        filling = np.r_[np.maximum(popularity, _UNLIKED_POPULARITY), recency].astype(np.float32)
        return cls(catalogue, len(scored_keys), keys, alive, filling, positions)

    @property
    def nbytes(self) -> int:
        rearranged = (array for pair in list(self._rearranged.values()) for array in pair)
        arrays = self.keys, self.alive, self.popularity, self._positions, *rearranged
        return sum(array.nbytes for array in arrays)

    def positions_of(self, keys: Array) -> Array:
        """-1 for a key that is deleted, or newer than this catalogue."""
        positions: Array = self._positions.take(keys, mode="clip")
        return positions

    def scored_position(self, key: int | None) -> int | None:
        position = -1 if key is None else int(self._positions[min(key, len(self.catalogue))])
        return position if 0 <= position < self.scored else None

    def by_position(self, by_key: Array) -> Array:
        """Of a read-only array. ReQL's cache gives the same ones again, so results are kept too."""
        if (known := self._rearranged.get(id(by_key))) is None:
            if len(self._rearranged) >= _REARRANGED_KEPT:
                self._rearranged.clear()
            found = (
                by_key.take(self.keys) if len(by_key) else np.zeros(len(self.keys), by_key.dtype)
            )
            known = self._rearranged[id(by_key)] = by_key, found  # holding it keeps its id unique
        return known[1]


@dataclass(frozen=True, eq=False)
class ItemLineup:
    lineup: Lineup
    shortlister: Shortlister
    model: Model | None
    """With the items that it has been told of since training."""
    audience: Audience | None = None
    scorer_bytes: int = 0
    """A model's file is mapped whole."""

    def parts(self) -> list[Part]:
        own: list[Part] = [self, self.lineup, self.lineup.catalogue]
        return own if self.audience is None else [*own, self.audience]

    @property
    def nbytes(self) -> int:
        """Factors are also kept padded, sketched and as directions."""
        scorer = self.shortlister.scorer
        derived = 3 * scorer.item_factors.nbytes if isinstance(scorer, FactorScorer) else 0
        neighbours = min(_NEIGHBOUR_BYTES * self.lineup.scored, _MOST_NEIGHBOUR_BYTES)
        return int(self.scorer_bytes + derived + neighbours)

    def history_of(self, session: Session, live: LiveHistory) -> Histories:
        positions = self.lineup.positions_of(live.item_keys)
        history = live.for_scorer(session, positions, self.lineup.scored)
        if not self.shortlister.scorer.uses_user_properties or live.user is None:
            return history
        values = values_of(session, USERS, live.user)
        return history.with_properties(Properties.from_rows(session.config.types["user"], [values]))


def _is_recent(lineup: Lineup, catalogue: Catalogue) -> bool:
    return lineup.catalogue.state.revision >= catalogue.state.revision


def name_of(dataset: int, model_id: str) -> tuple[str, int, str]:
    return "model", dataset, model_id


def loaded(service: Service, dataset: int, model_id: str) -> ItemLineup | None:
    found: ItemLineup | None = service.memory.peek(name_of(dataset, model_id))
    return found


def items_by_model(session: Session, model_id: str) -> ItemLineup:
    if model_id not in session.config.model_ids:
        models.find(session, model_id)
    catalogue = Catalogue.current(session, ITEMS)

    def build(known: ItemLineup | None) -> ItemLineup:
        record = models.find(session, model_id)
        if known is None or known.model is None:
            path = session.service.artifacts.fetch(models.file_of(session.key, model_id))
            since, size, model = record.revision, path.stat().st_size, Model.load(path)
        else:
            since, size, model = (
                known.lineup.catalogue.state.revision,
                known.scorer_bytes,
                known.model,
            )
        if model.uses_content:
            model = _told_of_changes(session, model, catalogue, since, record.image_model)
        if known is not None and known.shortlister.scorer is model.scorer:
            shortlister = known.shortlister
        else:
            shortlister = shortlister_for(model.scorer)
        lineup = Lineup.of(catalogue, catalogue.ids.find_all(model.items), model.popularity)
        return ItemLineup(lineup, shortlister, model, scorer_bytes=size)

    return session.service.memory.get(
        name_of(session.key, model_id),
        lambda known: _is_recent(known.lineup, catalogue),
        build,
        ItemLineup.parts,
    )


def _told_of_changes(
    session: Session, model: Model, catalogue: Catalogue, since: int, network: str | None
) -> Model:
    is_unknown = model.items.find_all(catalogue.ids) < 0
    keys = np.flatnonzero(catalogue.alive & (is_unknown | (catalogue.revisions > since)))
    properties = image_vectors.with_embeddings(
        session, network, catalogue.properties.take(keys), keys
    )
    return model.with_items(Vocabulary(catalogue.ids.ids.take(keys)), properties)


def items_without_model(session: Session) -> ItemLineup:
    audience, catalogue = AUDIENCE.current(session), Catalogue.current(session, ITEMS)

    def build(_: ItemLineup | None) -> ItemLineup:
        lineup = Lineup.of(catalogue, np.arange(len(audience.popularity)), audience.popularity)
        return ItemLineup(lineup, Shortlister(audience.scorer), None, audience)

    return session.service.memory.get(
        ("no model", session.key),
        lambda known: known.audience is audience and _is_recent(known.lineup, catalogue),
        build,
        ItemLineup.parts,
    )


def users_by_activity(session: Session) -> tuple[Lineup, Audience]:
    audience, catalogue = AUDIENCE.current(session), Catalogue.current(session, USERS)
    return session.service.memory.get(
        ("user lineup", session.key),
        lambda known: known[1] is audience and _is_recent(known[0], catalogue),
        lambda _: (
            Lineup.of(catalogue, np.arange(len(audience.activity)), audience.activity),
            audience,
        ),
        lambda known: [*known, catalogue],
    )
