"""Every algorithm, by name."""

from typing import Any

from recengine.algorithms.als import ALS
from recengine.algorithms.autorec import AUTOREC
from recengine.algorithms.base import Algorithm
from recengine.algorithms.biased_mf import BIASED_MF
from recengine.algorithms.blend import BLEND
from recengine.algorithms.cdae import CDAE
from recengine.algorithms.cdl import CDL
from recengine.algorithms.cfn import CFN
from recengine.algorithms.content_knn import CONTENT_KNN
from recengine.algorithms.dcf import DCF
from recengine.algorithms.demographic import DEMOGRAPHIC
from recengine.algorithms.ease import EASE
from recengine.algorithms.fm import FM
from recengine.algorithms.gru4rec import GRU4REC
from recengine.algorithms.item_knn import ITEM_KNN
from recengine.algorithms.popular import POPULAR
from recengine.algorithms.rp3beta import RP3BETA
from recengine.algorithms.user_knn import USER_KNN
from recengine.algorithms.wide_deep import WIDE_DEEP
from recengine.errors import unknown_name

_LISTED: list[Algorithm[Any]] = [
    POPULAR,
    ALS,
    CDL,
    CONTENT_KNN,
    ITEM_KNN,
    USER_KNN,
    RP3BETA,
    EASE,
    DEMOGRAPHIC,
    GRU4REC,
    AUTOREC,
    CFN,
    CDAE,
    DCF,
    BIASED_MF,
    FM,
    WIDE_DEEP,
    BLEND,
]

ALGORITHMS = {algorithm.name: algorithm for algorithm in _LISTED}


def find_algorithm(name: str) -> Algorithm[Any]:
    if name not in ALGORITHMS:
        raise unknown_name("algorithm", name, ALGORITHMS)
    return ALGORITHMS[name]
