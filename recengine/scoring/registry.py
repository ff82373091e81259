"""Every family of scorer, by the name that stored models know it by."""

from typing import Any

from recengine.errors import InvalidInputError
from recengine.scoring.autoencoded import CodeScorer, RowScorer
from recengine.scoring.base import Scorer
from recengine.scoring.blend import BlendScorer, RatingBlendScorer
from recengine.scoring.denoising import DenoisingScorer
from recengine.scoring.encoded import EncodedFactorScorer
from recengine.scoring.factors import FactorScorer
from recengine.scoring.linear import LinearScorer
from recengine.scoring.machines import RankingMachineScorer, RatingMachineScorer
from recengine.scoring.neighbours import DemographicScorer, ItemNeighbourScorer, UserNeighbourScorer
from recengine.scoring.popularity import PopularityScorer
from recengine.scoring.profiles import ProfileScorer
from recengine.scoring.rating_factors import DriftingScorer, RatingFactorScorer
from recengine.scoring.recurrent import RecurrentScorer
from recengine.scoring.reranking import RerankingScorer

_LISTED: list[type[Scorer]] = [
    EncodedFactorScorer,
    FactorScorer,
    PopularityScorer,
    ProfileScorer,
    LinearScorer,
    ItemNeighbourScorer,
    UserNeighbourScorer,
    DemographicScorer,
    RecurrentScorer,
    CodeScorer,
    RowScorer,
    DenoisingScorer,
    RatingFactorScorer,
    DriftingScorer,
    RatingMachineScorer,
    RankingMachineScorer,
    RerankingScorer,
    BlendScorer,
    RatingBlendScorer,
]

SCORERS = {scorer.family: scorer for scorer in _LISTED}


def load_scorer(family: str, content: dict[str, Any]) -> Scorer:
    if family not in SCORERS:
        raise InvalidInputError(
            f"This release cannot serve a model of the family {family!r}. Upgrade recengine."
        )
    return SCORERS[family].from_content(content)
