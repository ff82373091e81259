"""Reordering good candidates so that the chosen ones are less alike (Carbonell and Goldstein 1998)."""

import numpy as np

from app.services.serving.rankings import Ranking
from recengine.arrays import Array


def diversified(ranking: Ranking, pool: Array, count: int, diversity: float) -> Array:
    """Places in `pool`, which is best first. Merit is by place: fillers score differently."""
    merit = np.linspace(1, 0, len(pool), endpoint=False)
    redundancy = np.zeros(len(pool))
    is_scored = pool < ranking.lineup.scored
    order: list[int] = []
    for _ in range(min(count, len(pool))):
        worth = (1 - diversity + 1e-6) * merit - diversity * redundancy
        worth[order] = -np.inf
        order.append(int(worth.argmax()))
        if is_scored[order[-1]]:
            likeness = np.zeros(len(pool))
            likeness[is_scored] = ranking.similar_to(int(pool[order[-1]]))[pool[is_scored]].clip(0)
            likeness[order[-1]] = 0
            redundancy = np.maximum(redundancy, likeness / (likeness.max() or 1))
    return np.array(order, np.intp)
