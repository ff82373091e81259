"""Applying a request's and its scenario's rules to a ranking."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.errors import ForbiddenError
from app.infra.event_loop import leave_loop
from app.services import entities
from app.services.catalogue import Catalogue
from app.services.entities import ITEMS, USERS
from app.services.experiments.design import NO_GROUP, Place
from app.services.filtering import context_of
from app.services.service import Session
from app.services.serving import rankings
from app.services.serving.diversity import diversified
from app.services.serving.handover import answering_model
from app.services.serving.histories import LiveHistory
from app.services.serving.impressions import ImpressionLog
from app.services.serving.options import Question, is_by_popularity
from recengine import reql
from recengine.arrays import Array
from recengine.errors import InvalidInputError
from recengine.scoring.shortlists import from_scores

_MOST_RESULTS_ON_LOOP = 200
_LONGEST_REQL_ON_LOOP = 2000
_DIVERSITY_POOL_FACTOR = 10
_MOST_IDS_INDEXED = 200_000  # their dictionary is made anew whenever an item is added


@dataclass(eq=False)
class Caller:
    """Who asks, for the length of one request or batch."""

    impressions: ImpressionLog
    is_public: bool = False
    shown: dict[str | None, set[int]] | None = None
    """With distinctRecomms: the items that each user has been recommended in this batch."""
    histories: Mapping[str, LiveHistory] | None = None
    """Some users', read ahead for several requests at once."""


class Chosen(NamedTuple):
    """Best first."""

    positions: Array
    scores: Array
    sources: list[str]

    def followed_by(self, others: "Chosen") -> "Chosen":
        positions, scores = (
            np.concatenate(pair) for pair in zip(self[:2], others[:2], strict=True)
        )
        return Chosen(positions, scores, self.sources + others.sources)


_NONE_CHOSEN = Chosen(np.zeros(0, np.int32), np.zeros(0, np.float32), [])


def _find_subjects(
    session: Session, caller: Caller, question: Question
) -> tuple[LiveHistory, int | None]:
    """The user's history and the item's key, for whichever of them the question names."""
    user, item = question.user, question.item
    live = (caller.histories or {}).get(user or "") or LiveHistory.read(session, user)
    key = None if item is None else _remembered_key(session, item)
    wanted = [(USERS, user)] if user is not None and live.user is None else []
    wanted += [(ITEMS, item)] if item is not None and key is None else []
    if not wanted:
        return live, key
    if question.options.cascade_create:
        leave_loop()
    keys = entities.resolve(session, wanted, question.options.cascade_create)
    if wanted[0][0] is USERS:
        live = LiveHistory(keys[0])
    return live, keys[-1] if wanted[-1][0] is ITEMS else key


def _remembered_key(session: Session, item: str) -> int | None:
    """None leaves it to the database."""
    catalogue = Catalogue.current(session, ITEMS)
    if len(catalogue) > _MOST_IDS_INDEXED:
        return None
    key = int(catalogue.ids.find([item])[0])
    return key if key >= 0 and catalogue.alive[key] else None


class Selection:
    place: Place | None = None
    """The user's group, if the request is part of an experiment."""

    def __init__(self, session: Session, caller: Caller, question: Question) -> None:
        question.check()
        self.session, self.caller, self.question = session, caller, question
        self.options = options = question.options
        if (
            options.count > _MOST_RESULTS_ON_LOOP
            or options.diversity
            or len(options.exclude) > 1000
        ):
            leave_loop()
        self.side = ITEMS if question.endpoint.startswith("items") else USERS
        scenario = session.config.scenarios.get(options.scenario or "", {})
        if scenario and not scenario["endpoint"].startswith(self.side.plural):
            raise InvalidInputError(
                f"The scenario {options.scenario!r} is for {scenario['endpoint']}. Choose another."
            )
        self.filters = self._expressions(scenario.get("filter"), options.filter)
        self.boosters = self._expressions(scenario.get("booster"), options.booster)
        self.model_id = options.model or scenario.get("model") or answering_model(session)
        self.wanted = "model"  # a result from any other source is a fallback
        if question.endpoint == "users-to-user":
            self.model_id, self.wanted = None, "co-occurrence"
        self.is_by_popularity = is_by_popularity(options.logic or scenario.get("logic"))
        if self.is_by_popularity:
            self.wanted = "popularity"
        elif (
            (experiment := session.config.experiment) is not None
            and self.side is ITEMS
            and question.user is not None
            and not options.model
            and experiment.covers(options.scenario, "model" in scenario)
        ):
            self.place = experiment.place_of(question.user)
            self.model_id = self.place.model

        self.live, item = _find_subjects(session, caller, question)
        self.user = self.live.user
        rank = rankings.rank_items if self.side is ITEMS else rankings.rank_users
        self.ranking = rank(session, question, self.model_id, self.live, item)
        self.lineup = self.ranking.lineup
        self.catalogue = self.lineup.catalogue

    def parse_requested(self, text: str) -> reql.Expression:
        if len(text) > _LONGEST_REQL_ON_LOOP:
            leave_loop()
        expression = reql.parse(text)
        may_read_users = (
            not self.caller.is_public or self.session.config.settings.public_user_properties
        )
        if expression.uses_context_user and not may_read_users:
            raise ForbiddenError(
                "With the public token, context_user would show anyone any user's properties. Store "
                "the expression in a scenario, or set the dataset's publicUserProperties."
            )
        return expression

    def _expressions(self, stored: str | None, requested: str | None) -> list[reql.Expression]:
        return ([reql.parse(stored)] if stored else []) + (
            [self.parse_requested(requested)] if requested else []
        )

    @cached_property
    def context(self) -> reql.Context:
        items = self.catalogue if self.side is ITEMS else Catalogue.current(self.session, ITEMS)
        return context_of(self.session, items, self.question.item, self.question.user)

    @property
    def group(self) -> str:
        return self.place.name if self.place else NO_GROUP

    @property
    def excludes_seen(self) -> bool:
        chosen = self.options.exclude_seen
        return self.session.config.settings.exclude_seen if chosen is None else chosen

    def excluded_by_request(self) -> Array:
        """Keys. Text that is no id may be several, joined by commas."""
        ids, named = self.catalogue.ids, self.options.exclude
        keys = ids.find(named)
        parts = (
            part
            for text, key in zip(named, keys, strict=True)
            if key < 0
            for part in text.split(",")
        )
        keys = np.concatenate([keys, ids.find(parts)])
        return keys[keys >= 0]

    def _table_for(self, expression: reql.Expression) -> reql.Table:
        table = self.catalogue.table
        if not expression.is_cached(table):
            leave_loop()
        return table

    def _allowed(self, also_excluded: Collection[int]) -> Array:
        lineup = self.lineup
        allowed = np.empty(len(lineup.alive) + 1, bool)  # the last place absorbs position -1
        allowed[:-1] = lineup.alive
        for filter_ in self.filters:
            allowed[:-1] &= lineup.by_position(filter_.mask(self._table_for(filter_), self.context))
        excluded = [self.ranking.seen] if self.excludes_seen else []
        if self.ranking.itself is not None:
            excluded.append(np.array([self.ranking.itself]))
        if self.options.exclude:
            excluded.append(self.excluded_by_request())
        if also_excluded:
            excluded.append(np.fromiter(also_excluded, np.int32))
        for keys in excluded:
            allowed.put(lineup.positions_of(keys), False)
        return allowed[:-1]

    def _weights(self) -> Array | None:
        factors = [
            self.lineup.by_position(booster.weights(self._table_for(booster), self.context))
            for booster in self.boosters
        ]
        if self.options.rotation_rate and self.user is not None:
            factors.append(self._rotation(self.user))
        if len(factors) <= 1:
            return factors[0] if factors else None
        return np.prod(factors, axis=0, dtype=np.float64).clip(0, 1e30).astype(np.float32)  # type: ignore[no-any-return]

    def _rotation(self, user: int) -> Array:
        """Each showing multiplies the weight by 1 - rate at first, and by 1 after rotationTime."""
        rate, lasting, now = self.options.rotation_rate, self.options.rotation_time, time.time()
        weights = np.ones(len(self.lineup.keys) + 1, np.float32)
        recent = self.caller.impressions.recent(self.session, user, self.side.entity, now - lasting)
        for moment, keys in recent:
            positions = self.lineup.positions_of(np.array(keys, np.int32))
            weights[positions] *= (1 - rate) ** max(1 - (now - moment) / lasting, 0)
        return weights[:-1]

    def choose(self, count: int, also_excluded: Collection[int] = ()) -> Chosen:
        allowed, weights = self._allowed(also_excluded), self._weights()
        diversity = self.options.diversity
        wanted = count * _DIVERSITY_POOL_FACTOR if diversity else count
        if weights is None or weights.min(initial=1) > 0:
            chosen = self._best(wanted, allowed, weights)
        else:
            # A weight of 0 sends a candidate to the very end, behind the fillers.
            is_last = weights == 0
            chosen = self._best(wanted, allowed & ~is_last, weights)
            last = self._best(count - len(chosen.positions), allowed & is_last, None)
            chosen = chosen.followed_by(last._replace(scores=last.scores * 0))
        if diversity:
            order = diversified(self.ranking, chosen.positions, count, diversity)
            chosen = Chosen(
                chosen.positions[order], chosen.scores[order], [chosen.sources[n] for n in order]
            )
        return chosen

    def _best(self, count: int, allowed: Array, weights: Array | None) -> Chosen:
        """Overwrites `allowed`."""
        relevance = "low" if self.is_by_popularity else self.options.min_relevance
        shortlists = {} if self.is_by_popularity else self.ranking.shortlists
        if relevance == "low":
            shortlists = shortlists | {"popularity": from_scores(self.lineup.popularity)}
        chosen = _NONE_CHOSEN
        for source, shortlist in shortlists.items():
            if len(chosen.sources) >= count:
                break
            allowed[chosen.positions] = False
            positions, scores = shortlist(count - len(chosen.sources), allowed, weights)
            if relevance != "low":
                floor = scores[0] / 2 if relevance == "high" and len(scores) else 0
                is_relevant = (scores > 0) & (scores >= floor)
                positions, scores = positions[is_relevant], scores[is_relevant]
            found = Chosen(positions, scores, [source] * len(positions))
            chosen = chosen.followed_by(found) if chosen.sources else found
        return chosen
