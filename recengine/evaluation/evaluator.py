"""Scoring a model on a fold, through the same ranking that serves it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from recengine.arrays import Array
from recengine.data.dataset import Dataset
from recengine.data.histories import Histories
from recengine.data.vocabulary import Vocabulary
from recengine.errors import InvalidInputError
from recengine.evaluation.folds import Fold
from recengine.evaluation.metrics import COVERAGE, PER_LIST, Metric
from recengine.model import Model
from recengine.parallel.pool import Pool


def score_fold(model: Model, fold: Fold, metrics: Sequence[Metric], pool: Pool) -> dict[str, float]:
    """Each metric's mean over users; a user with several lists counts once."""
    longest = max(metric.cutoff for metric in metrics)
    shown = fold.shown
    if shown.item_count > len(model.items):  # the extra items are all hidden ones
        shown = replace(shown, item_count=len(model.items))
    allowed = None if fold.candidates is None else fold.candidates[: len(model.items)]
    items = model.rank(shown, longest, pool=pool, allowed=allowed).items
    keys = np.arange(len(items))[:, None] * fold.hidden.width + items
    hits = np.zeros((len(items), longest), bool)
    hits[:, : items.shape[1]] = np.isin(keys, fold.hidden.keys) & (items >= 0)
    _, owners, lists_of_user = np.unique(fold.users, return_inverse=True, return_counts=True)
    weights = 1 / lists_of_user[owners]

    def value(metric: Metric) -> float:
        if metric.name == COVERAGE:
            offered = fold.hidden.width if fold.candidates is None else fold.candidates.sum()
            return _coverage(items[:, : metric.cutoff], offered)
        per_list = PER_LIST[metric.name](hits[:, : metric.cutoff], fold.hidden.lengths)
        return float(np.average(per_list, weights=weights))

    return {str(metric): value(metric) for metric in metrics}


def _coverage(items: Array, catalogue_size: int) -> float:
    return float(np.count_nonzero(np.bincount(items[items >= 0])) / catalogue_size)


def evaluate(
    model: Model,
    test: Dataset,
    metrics: Sequence[str] = ("ndcg@10", "recall@10"),
    among: Sequence[str] | None = None,
) -> dict[str, float]:
    """Score a model on your own test data. Each user is shown their training history.

    Users and items that occur only in `test` count: such a user gets the popular items, and such an
    item is always missed, unless the model was given its properties. With `among`, only those items
    are ranked, and only they count.
    """
    parsed = [Metric.parse(metric) for metric in metrics]
    users, items = _union(model.users, test.users), _union(model.items, test.items)
    known = model.histories
    offsets = np.pad(known.offsets, (0, len(users) - len(known)), mode="edge")
    train = Dataset(users, items, replace(known, offsets=offsets, item_count=len(items)))
    columns = test.histories.columns | {"items": items.find_all(test.items)[test.histories.items]}
    rows = users.find_all(test.users)[test.histories.rows]
    shape = len(users), len(items)
    held_out = Histories.from_events(rows, shape, test.histories.feedback, **columns)
    candidates = None
    if among is not None:
        candidates = np.isin(np.arange(len(items)), items.find(map(str, among)))
        held_out = held_out.where(candidates[held_out.items])
    fold = replace(Fold.of(train, held_out, None, np.random.default_rng(0)), candidates=candidates)
    if not len(fold):
        raise InvalidInputError("Nobody in the test data likes an item that is new to them.")
    return score_fold(model, fold, parsed, Pool())


def _union(first: Vocabulary, second: Vocabulary) -> Vocabulary:
    return Vocabulary(pa.concat_arrays([first.ids, second.ids]).unique())
