"""Every strategy, by name."""

from collections.abc import Mapping
from typing import Any

from recengine.errors import unknown_name
from recengine.search.strategies.base import Strategy
from recengine.search.strategies.gp import GaussianProcess
from recengine.search.strategies.random import RandomSearch

_LISTED: list[type[Strategy]] = [
    GaussianProcess,
    RandomSearch,
]

STRATEGIES = {strategy.name: strategy for strategy in _LISTED}


def create_strategy(name: str, options: Mapping[str, Any]) -> Strategy:
    if name not in STRATEGIES:
        raise unknown_name("strategy", name, STRATEGIES)
    return STRATEGIES[name].parse(options, "strategyOptions")
