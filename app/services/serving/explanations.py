"""Why an item is recommended to a user, or why it is not."""

from typing import Any

import numpy as np
from pydantic.alias_generators import to_camel

from app.services import entities
from app.services.entities import ITEMS
from app.services.service import Session
from app.services.serving import rankings
from app.services.serving.content_fallback import content_lineup
from app.services.serving.options import Question
from app.services.serving.recommendations import add_details
from app.services.serving.selection import Caller, Selection
from recengine.data.feedback import Kind
from recengine.data.histories import NO_TIME

_LATEST_ITEMS_WEIGHED = 500
_SCORED_AT_ONCE = 32
_CAUSES = 5


def explain(session: Session, caller: Caller, question: Question, item_id: str) -> dict[str, Any]:
    selection = Selection(session, caller, question)
    options, lineup = selection.options, selection.lineup
    answer = {"userId": question.source, "itemId": item_id, "modelId": selection.model_id}
    if options.return_ab_group:
        answer["abGroup"] = selection.group
    key = entities.find(session, ITEMS, item_id)
    position = -1 if key is None else int(lineup.positions_of(np.array(key)))
    if key is None or position < 0:
        return answer | _verdict("unknown", "The dataset has no such item.")
    add_details(selection, np.array([key]), [answer])
    if selection.excludes_seen and key in selection.ranking.seen:
        return answer | _verdict("seen", "The user has interacted with it, and excludeSeen is on.")
    if key in selection.excluded_by_request():
        return answer | _verdict("excluded", "The request's exclude names it.")
    rules = [
        clause
        for filter_ in selection.filters
        for clause in filter_.failed_clauses(selection.catalogue.table, selection.context, key)
    ]
    if rules:
        return answer | _verdict("filtered", f"It fails {' and '.join(rules)}.") | {"rules": rules}

    # Diversity reorders a pool whose size follows from count, so only that count gives its order.
    chosen = selection.choose(options.count if options.diversity else len(lineup.keys))
    places = np.flatnonzero(chosen.positions == position)
    if not len(places):
        reason = "diversity or minRelevance" if options.diversity else "minRelevance"
        return answer | _verdict("outranked", f"With this {reason}, it is not in the list.")
    place = int(places[0])
    source = chosen.sources[place]
    verdict = "recommended" if place < options.count else "outranked"
    return (
        answer
        | _verdict(verdict, f"It is at place {place + 1}, and {options.count} are shown.")
        | {
            "rank": place + 1,
            "score": round(float(chosen.scores[place]), 9),
            "source": source,
            "because": _causes(selection, position, source),
        }
    )


def _verdict(verdict: str, message: str) -> dict[str, Any]:
    return {"verdict": verdict, "message": message}


def _causes(selection: Selection, position: int, source: str) -> list[dict[str, Any]]:
    """The user's items without which the score would fall most. This suits every kind of model."""
    if source == "popularity":
        return []
    session, key = selection.session, selection.lineup.keys[position]
    items = content_lineup(session) if source == "content" else None
    items = items or rankings.item_lineup(session, selection.model_id)
    position = int(items.lineup.positions_of(key))
    history = items.history_of(session, selection.live)
    liked = history.liked.columns[-_LATEST_ITEMS_WEIGHED:]
    left_out = np.r_[-1, liked]
    scores = np.empty(len(left_out))
    for start in range(0, len(left_out), _SCORED_AT_ONCE):
        part = left_out[start : start + _SCORED_AT_ONCE]
        copies = history.take(np.zeros(len(part), np.intp))
        without = copies.where(copies.items != part[copies.rows])
        scores[start : start + len(part)] = items.shortlister.scorer.score_items(without)[
            :, position
        ]
    scores[scores == -np.inf] = 0
    falls = scores[0] - scores[1:]
    causes = []
    for n in np.argsort(-falls, kind="stable")[:_CAUSES]:
        if falls[n] > 0:
            own = history.items == liked[n]
            events = zip(history.kinds[own].tolist(), history.times[own].tolist(), strict=True)
            causes.append(
                {
                    "itemId": items.lineup.catalogue.ids.at(items.lineup.keys[liked[[n]]])[0],
                    "contribution": round(float(falls[n]), 9),
                    "events": [
                        {
                            "kind": to_camel(Kind(kind).name.lower()),
                            "timestamp": None if at == NO_TIME else at / 1e6,
                        }
                        for kind, at in events
                    ][-10:],
                }
            )
    return causes
