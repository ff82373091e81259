"""First and next pages of recommendations, in Recombee's shape."""

import time
import uuid
from collections.abc import Collection
from typing import Any

from pydantic_core import from_json

from app.errors import NotFoundError
from app.infra import metrics
from app.infra.event_loop import leave_loop
from app.services.entities import ITEMS
from app.services.filtering import property_values
from app.services.service import Session
from app.services.serving.options import Question, RecommendOptions
from app.services.serving.selection import Caller, Selection
from recengine import reql
from recengine.arrays import Array
from recengine.errors import InvalidInputError

PAGING_SECONDS = 1800


def recommend(session: Session, caller: Caller, question: Question) -> dict[str, Any]:
    state = session.state
    selection = Selection(session, caller, question)
    keys, answer = _page(selection, ())
    recomm_id = caller.impressions.add(
        state, selection.user, selection.side.entity, question, keys, selection.place
    )
    return {"recommId": recomm_id, **answer, "numberNextRecommsCalls": 0}


def next_page(session: Session, caller: Caller, recomm_id: str, count: int) -> dict[str, Any]:
    try:
        recomm_id = uuid.UUID(recomm_id).hex
    except ValueError:
        raise InvalidInputError("recommId must be the UUID that an earlier answer gave.") from None
    while True:
        base = caller.impressions.find(session, recomm_id)
        if base is None or base.time < time.time() - PAGING_SECONDS:
            raise NotFoundError(
                "This recommId is unknown, or was last used over 30 minutes ago. Ask for a first page."
            )
        if base.entity != "item":
            raise InvalidInputError(
                "This recommId belongs to a list of users, which has no next page."
            )
        endpoint, source, options = from_json(base.request)
        options = RecommendOptions.model_validate(
            options | {"count": count, "cascade_create": False}, by_name=True
        )
        earlier = from_json(base.shown)
        keys, answer = _page(
            Selection(session, caller, Question(endpoint, source, options)), earlier
        )
        if caller.impressions.add_page(session, base, earlier + keys):
            return {"recommId": recomm_id, **answer, "numberNextRecommsCalls": base.next_calls + 1}


def _page(selection: Selection, earlier: Collection[int]) -> tuple[list[int], dict[str, Any]]:
    options, catalogue, in_batch = selection.options, selection.catalogue, selection.caller.shown
    distinct = None
    if in_batch is not None and selection.side is ITEMS:
        distinct = in_batch.setdefault(selection.question.user, set())
    chosen = selection.choose(options.count, distinct.union(earlier) if distinct else earlier)
    keys = selection.lineup.keys[chosen.positions]
    recomms: list[dict[str, Any]] = [{"id": id_} for id_ in catalogue.ids.at(keys)]
    if options.return_scores:
        _add(recomms, "score", chosen.scores.astype(float).round(9).tolist())
        _add(recomms, "source", chosen.sources)
    add_details(selection, keys, recomms)
    answer = {"recomms": recomms, "modelId": selection.model_id}
    if options.return_ab_group:
        answer["abGroup"] = selection.group
    shown: list[int] = keys.tolist()
    if distinct is not None:
        distinct.update(shown)
    sources = chosen.sources or ["nothing"]
    metrics.lists.append((selection.session.state.id, selection.wanted, sources[0], sources[-1]))
    return shown, answer


def _add(recomms: list[dict[str, Any]], name: str, values: list[Any]) -> None:
    for recomm, value in zip(recomms, values, strict=True):
        recomm[name] = value


def add_details(selection: Selection, keys: Array, recomms: list[dict[str, Any]]) -> None:
    """The properties and expressions that the request asks for, one entry for each key."""
    options = selection.options
    wanted, included = options.return_properties, options.included_properties
    if wanted or (wanted is None and included is not None):
        _add(recomms, "values", property_values(selection.catalogue, keys, included))
    if texts := options.reql_expressions:
        columns = [_evaluated(selection, text, keys) for text in texts.values()]
        rows = [dict(zip(texts, row, strict=True)) for row in zip(*columns, strict=True)]
        _add(recomms, "reqlEvaluations", rows)


def _evaluated(selection: Selection, text: str, keys: Array) -> list[Any]:
    leave_loop()
    expression = selection.parse_requested(text)
    try:
        return expression.values(selection.catalogue.table, selection.context, keys)
    except reql.UnknownPropertyError:
        if selection.side is ITEMS:
            raise
        return [None] * len(keys)  # Recombee lets lists of users name item properties
