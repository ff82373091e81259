"""The algorithms and search strategies, described from their own declarations."""

from typing import Any

from pydantic import BaseModel

from app.api.management.routing import answers, guarded_router
from recengine.algorithms.base import Algorithm
from recengine.algorithms.footprints import footprints
from recengine.algorithms.registry import ALGORITHMS
from recengine.search.strategies.base import Strategy
from recengine.search.strategies.registry import STRATEGIES

router = guarded_router("registries")


def _fields(options: type[BaseModel]) -> dict[str, Any]:
    schemas = options.model_json_schema()["properties"]
    return {
        name: {key: value for key, value in schemas[name].items() if key != "title"}
        | {"default": default}
        for name, default in options().model_dump(mode="json").items()
    }


def _algorithm(algorithm: Algorithm[Any]) -> dict[str, Any]:
    ranges = algorithm.params.search_ranges({}, None)
    return {
        "name": algorithm.name,
        "summary": algorithm.summary,
        "needs": list(algorithm.needs),
        "uses": list(algorithm.uses),
        "predictsRatings": bool(algorithm.predicts_ratings),
        "params": _fields(algorithm.params),
        "space": {name: range_.model_dump(mode="json") for name, range_ in ranges.items()},
    }


def _strategy(strategy: type[Strategy]) -> dict[str, Any]:
    return {"name": strategy.name, "summary": strategy.summary, "options": _fields(strategy)}


@router.get("/algorithms", responses=answers([_algorithm(ALGORITHMS["popular"])]))
def list_algorithms() -> list[dict[str, Any]]:
    """Each with its parameters as JSON Schema, the ranges that tuning searches by default, and the
    `memory` that training with the defaults takes."""
    return [
        _algorithm(algorithm) | {"memory": [each._asdict() for each in footprints()[name]]}
        for name, algorithm in ALGORITHMS.items()
    ]


@router.get("/strategies", responses=answers([_strategy(STRATEGIES["gp"])]))
def list_strategies() -> list[dict[str, Any]]:
    """Each with what a tuning job's `strategyOptions` may set."""
    return [_strategy(strategy) for strategy in STRATEGIES.values()]
