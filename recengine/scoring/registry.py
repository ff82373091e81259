"""Every family of scorer, by the name that stored models know it by."""

from recengine.scoring.base import Scorer
from recengine.scoring.factors import FactorScorer
from recengine.scoring.popularity import PopularityScorer

_LISTED: list[type[Scorer]] = [FactorScorer, PopularityScorer]

SCORERS = {scorer.family: scorer for scorer in _LISTED}
