"""User-based neighbours (Resnick et al. 1994; Drdak 2018, section 1.2.1.1).

Two users are similar if they like the same items. An item scores the sum of similarity * strength over
the most similar users who like it. They are searched for on each request, from the current history, so
training only builds the index.
"""

from recengine.algorithms.base import Algorithm, Finished
from recengine.data.dataset import Dataset
from recengine.neighbours.index import Index, scales_of
from recengine.neighbours.weighting import KnnParams, Weighting
from recengine.parallel.pool import Pool
from recengine.scoring.neighbours import UserNeighbourScorer, shuffled_users


def _train(data: Dataset, params: KnnParams, pool: Pool, seed: int) -> Finished:
    likes = data.histories.liked.take(shuffled_users(data.histories, seed))
    weighting = Weighting.fit(likes, params.weighting)
    rows, centred = weighting.of_rows(likes), params.similarity == "pearson"
    index = Index(rows.transposed, scales_of(rows, centred), params.shrinkage, params.neighbours)
    return Finished(UserNeighbourScorer(likes, index, weighting, centred))


USER_KNN = Algorithm(
    name="user-knn",
    summary="What the users with the most similar likes also like.",
    params=KnnParams,
    trainer=_train,
    memory=lambda data, params: 48 * data.event_count + 48 * len(data.users),
)
