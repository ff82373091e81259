"""Every strategy, by name."""

from collections.abc import Mapping
from typing import Any

from recengine.errors import unknown_name
from recengine.search.strategies.annealing import Annealing
from recengine.search.strategies.auto import Auto
from recengine.search.strategies.base import Strategy
from recengine.search.strategies.genetic import Genetic
from recengine.search.strategies.gp import GaussianProcess
from recengine.search.strategies.greedy import Greedy
from recengine.search.strategies.grid import Grid
from recengine.search.strategies.nelder_mead import NelderMead
from recengine.search.strategies.pso import ParticleSwarm
from recengine.search.strategies.random import RandomSearch
from recengine.search.strategies.random_walk import RandomWalk

_LISTED: list[type[Strategy]] = [
    Auto,
    GaussianProcess,
    RandomSearch,
    Grid,
    Greedy,
    RandomWalk,
    Annealing,
    NelderMead,
    ParticleSwarm,
    Genetic,
]

STRATEGIES = {strategy.name: strategy for strategy in _LISTED}


def create_strategy(name: str, options: Mapping[str, Any]) -> Strategy:
    if name not in STRATEGIES:
        raise unknown_name("strategy", name, STRATEGIES)
    return STRATEGIES[name].parse(options, "strategyOptions")
