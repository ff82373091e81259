"""Item-based neighbours (Sarwar et al. 2001; Drdak 2018, section 1.2.1.1).

Two items are similar if the same users like them. An item scores the sum of similarity * strength over
those of its most similar items that the user likes. The thesis's eq. 1.1 divides by the summed
similarity to predict a rating; a ranking must not, or one weak match would top the list.
"""

from recengine.algorithms.base import Algorithm
from recengine.data.dataset import Dataset
from recengine.neighbours.index import Index, scales_of
from recengine.neighbours.tables import TableTrainer, table_memory
from recengine.neighbours.weighting import KnnParams, Weighting
from recengine.parallel.pool import Pool


class ItemKnnTrainer(TableTrainer):
    def __init__(self, data: Dataset, params: KnnParams, pool: Pool, seed: int) -> None:
        fans = data.histories.liked.transposed
        rows = Weighting.fit(fans, params.weighting).of_rows(fans)
        scales = scales_of(rows, centred=params.similarity == "pearson")
        index = Index(rows.transposed, scales, params.shrinkage, params.neighbours)
        super().__init__(rows, scales, index, pool)


ITEM_KNN = Algorithm(
    name="item-knn",
    summary="Items that are liked by the same people as those that a user likes.",
    params=KnnParams,
    trainer=ItemKnnTrainer,
    memory=lambda data, params: table_memory(data, params.neighbours),
)
