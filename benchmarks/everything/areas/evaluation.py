"""Evaluation.

Splitting is beside sorting the events by user and time. `evaluate` ranks every item for every user
of the latest tenth of the events, and both grow; its baseline is implicit's `ranking_metrics_at_k`.
"""

from functools import partial

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from implicit.evaluation import ranking_metrics_at_k
from threadpoolctl import threadpool_limits

import recengine
from benchmarks.everything.results import QUADRATIC, SORTING
from benchmarks.everything.site import baseline
from benchmarks.matrices import likes
from recengine.evaluation.splits import Split, make_folds
from recengine.filters import Filters

METHODS = ("time", "next-click", "users", "leave-last-out", "random", "cold-items")


def measure(site):
    generated, data = site.generated, site.generated.data
    beside = baseline("NumPy's sort", partial(np.lexsort, (generated.seconds, generated.user_rows)))
    for method in METHODS:
        split = partial(make_folds, data, Split(method=method), 0)
        site.python(f"The split `{method}`", split, SORTING, beside)
    filters = Filters(last_days=180, min_user_events=3, min_item_events=5)
    site.python("Training filters", partial(filters.apply, data), SORTING, beside)

    parts = slice(len(generated.events) * 9 // 10), slice(len(generated.events) * 9 // 10, None)
    earlier, later = (recengine.Dataset.from_frame(generated.events[part]) for part in parts)
    shape = generated.matrix.shape
    matrices = [
        likes(generated.user_rows[part], generated.item_rows[part], shape) for part in parts
    ]
    with threadpool_limits(1, "blas"):
        peer = AlternatingLeastSquares(64, iterations=1)
        peer.fit(matrices[0], show_progress=False)
        beside = baseline("implicit", partial(ranking_metrics_at_k, peer, *matrices, 10, False))
    for name in ("als", "item-knn"):
        evaluate = partial(recengine.evaluate, recengine.train(earlier, name), later, ["ndcg@10"])
        site.python(f"`evaluate`, `{name}`", evaluate, QUADRATIC, beside)
    evaluate = partial(recengine.evaluate, recengine.train(earlier, "biased-mf"), later, ["rmse"])
    site.python("`evaluate`, `biased-mf` by `rmse`", evaluate, SORTING, beside)
