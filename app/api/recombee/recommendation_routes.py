"""Recommendations, and the families of Recombee's routes that are not supported."""

from typing import Any, NoReturn

from app.api.recombee import answers
from app.api.recombee.routes import Call, Params, Route
from app.errors import UnsupportedError
from app.services.serving import explanations, recommendations
from app.services.serving.options import Count, Endpoint, Question, RecommendOptions

_READING = ("GET", "POST")
_ANSWER = {
    "recommId": "01a3185c4e407c1f9b6a2f0d8e5b7c34",
    "recomms": [{"id": "tea"}, {"id": "jam"}],
    "modelId": "7d41a9...",
    "numberNextRecommsCalls": 0,
}


class NextPage(Params):
    count: Count = 10
    cascade_create: bool = False
    """The browser client always sends it. A next page has nothing to create."""


def _recommending(endpoint: Endpoint) -> Route:
    ranked, _, source = endpoint.split("-")

    def recommend(call: Call) -> dict[str, Any]:
        question = Question(endpoint, call.ids[0], call.params)
        return recommendations.recommend(call.session, call.caller, question)

    return Route(
        _READING,
        f"/recomms/{source}s/{{{source}Id}}/{ranked}/",
        recommend,
        f"Recommend {ranked} to one {source}",
        "quick",
        RecommendOptions,
        is_public=ranked == "items",
        example={"count": 2},
        answer=_ANSWER,
        answer_type=answers.Recomms,
        endpoint=endpoint,
    )


def _next_page(call: Call) -> dict[str, Any]:
    return recommendations.next_page(call.session, call.caller, call.ids[0], call.params.count)


def _explain(call: Call) -> dict[str, Any]:
    user, item = call.ids
    question = Question("items-to-user", user, call.params)
    return explanations.explain(call.session, call.caller, question, item)


ROUTES = [
    _recommending("items-to-user"),
    _recommending("items-to-item"),
    _recommending("users-to-user"),
    _recommending("users-to-item"),
    Route(
        _READING,
        "/recomms/next/items/{recommId}",
        _next_page,
        "Get the next page of recommended items",
        "read",
        NextPage,
        is_public=True,
        example={"count": 2},
        answer=_ANSWER | {"numberNextRecommsCalls": 1},
        answer_type=answers.Recomms,
    ),
    Route(
        _READING,
        "/recomms/users/{userId}/items/{itemId}/explanation/",
        _explain,
        "Ask why an item is recommended to a user, or why not",
        "read",
        RecommendOptions,
        example={"filter": "'price' < 5"},
        answer={
            "userId": "ann",
            "itemId": "tea",
            "modelId": "7d41a9...",
            "verdict": "filtered",
            "message": "It fails 'price' < 5.",
            "rules": ["'price' < 5"],
        },
        answer_type=answers.Explanation,
    ),
]


def _refusing(family: str) -> Route:
    def refuse(_: Call) -> NoReturn:
        raise UnsupportedError(f"recengine does not support {family}. Remove this request.")

    return Route((), "", refuse, family, "quick", None, is_public=True)


_SEGMENTS = _refusing("item segmentations")
_UNSUPPORTED = {
    ("search",): _refusing("search"),
    ("synonyms",): _refusing("search synonyms"),
    ("series",): _refusing("series"),
    ("segmentations",): _SEGMENTS,
    ("recomms", "item-segments"): _SEGMENTS,
    ("recomms", "composite"): _refusing("composite recommendations"),
}


def unsupported(parts: list[str]) -> Route | None:
    if parts[0] == "recomms" and len(parts) > 3:
        is_next = parts[1] == "next"
        if parts[2 if is_next else 3] == "item-segments":
            return _SEGMENTS
    return _UNSUPPORTED.get(tuple(parts[:1])) or _UNSUPPORTED.get(tuple(parts[:2]))
