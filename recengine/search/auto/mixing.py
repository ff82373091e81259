"""Finding a blend's weights, without scoring the catalogue again for each that is tried."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from recengine.arrays import Array
from recengine.evaluation.answers import Answers
from recengine.evaluation.evaluator import answer, shown_to
from recengine.evaluation.folds import Fold
from recengine.evaluation.metrics import Metric
from recengine.kernels.top_k import select_top
from recengine.model import Model, block_rows
from recengine.parallel.pool import Pool, single_threaded_blas
from recengine.scoring.blend import scaled

# A blend's list comes, almost always, from within this many times its length of some member's.
_DEPTH = 2
_MOST_CELLS = 30_000_000
_SHARES = (0.15, 0.3, 0.5, 0.7, 0.85)
_NUDGES = (0, 0.6, 1.6)
_GAIN_A_MEMBER = 0.001
_DOUBT = 2


class Mixer:
    """Holds each model's scores of the few items that any of them ranks high, and its misses."""

    def __init__(
        self, models: Sequence[Model], fold: Fold, metrics: Sequence[Metric], pool: Pool
    ) -> None:
        self._count = max(metric.cutoff for metric in metrics)
        errors = [metric for metric in metrics if metric.is_error]
        self._misses = [answer(model, fold, errors, pool).misses for model in models if errors]
        depth = min(_DEPTH * self._count, len(models[0].items))
        self._fold = fold = _thinned(fold, 1 + len(fold) * depth * len(models) ** 2 // _MOST_CELLS)
        if not depth:
            return
        shown, size = shown_to(models[0], fold.shown), block_rows(len(models[0].items))
        allowed = np.ones(shown.item_count, bool) if fold.candidates is None else fold.candidates

        def candidates(start: int) -> tuple[Array, Array]:
            block = shown.slice(start, start + size)
            seen = block.pairs
            rows = [scaled(model.scorer.score_items(block), seen) for model in models]
            for scores in rows if fold.exclude_seen else ():
                scores[seen.rows, seen.columns] = -np.inf
            items = np.sort(np.hstack([_top(scores, allowed, depth) for scores in rows]))
            items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
            return items, np.stack([np.take_along_axis(scores, items, 1) for scores in rows])

        with single_threaded_blas():
            items, scores = zip(*pool.map(candidates, range(0, len(fold), size)), strict=True)
        self._items, self._scores = np.concatenate(items), np.concatenate(scores, axis=1)
        self._scores[self._scores == -np.inf] = 0
        self._padding = np.where(self._items < 0, np.float32(-np.inf), np.float32(0))

    @property
    def evidence(self) -> int:
        """A rating's error tells about as much as a hundred items that a list may or may not find."""
        ratings = self._fold.ratings if self._misses else None
        return 100 * len(ratings.hidden.items) if ratings else len(self._fold.hidden.columns)

    def answers(self, weights: Array) -> Answers:
        """The weights add up to one."""
        items = np.zeros((len(self._fold), 0), np.int32)
        if self._count:
            mixed = np.einsum("m,mlc->lc", weights.astype(np.float32), self._scores) + self._padding
            places = _top(mixed, np.ones(mixed.shape[1], bool), self._count)
            items = np.where(places < 0, -1, np.take_along_axis(self._items, places, 1))
        misses = np.average(np.array(self._misses), 0, weights) if self._misses else None
        return Answers(self._fold, items, misses)


def best_weights(
    count: int, standing: Callable[[Array], float], evidence: int, fewest: int = 1
) -> Array:
    """From the first member alone, add the others while that pays, then nudge each weight.

    `evidence` is how many hidden items or ratings judge them: the fewer, the more that even weights
    are preferred, since small differences are then chance.
    With `fewest` at 2, the second member stays even if it does not pay.
    """
    known: dict[tuple[float, ...], float] = {}

    def merit(weights: Array) -> float:
        if (key := tuple(weights.round(3))) not in known:
            value, unevenness = standing(weights), np.square(weights).sum()
            toll = _GAIN_A_MEMBER * np.count_nonzero(weights) + _DOUBT * unevenness / evidence**0.5
            known[key] = value - abs(value) * toll
        return known[key] if np.count_nonzero(weights) >= min(fewest, count) else -np.inf

    alone = np.eye(count)
    best: Array = alone[0]
    for member in alone[1:]:
        best = max([best, *((1 - share) * best + share * member for share in _SHARES)], key=merit)
    for member in alone if np.count_nonzero(best) > 2 else ():
        nudged = [best * np.where(member, by, 1) for by in _NUDGES]
        best = max([best, *(each / each.sum() for each in nudged if each.any())], key=merit)
    return best


def _top(scores: Array, allowed: Array, count: int) -> Array:
    places = np.empty((len(scores), count), np.int32)
    select_top(scores, allowed, places, np.empty(places.shape, np.float32))
    return places


def _thinned(fold: Fold, step: int) -> Fold:
    if step == 1:
        return fold
    rows = np.arange(0, len(fold), step)
    return replace(
        fold, shown=fold.shown.take(rows), hidden=fold.hidden.take(rows), users=fold.users[rows]
    )
