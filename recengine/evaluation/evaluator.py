"""Scoring a model on a fold, through the same ranking that serves it."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recengine.arrays import Array
from recengine.data.dataset import Dataset
from recengine.data.histories import Histories
from recengine.data.properties import Properties
from recengine.data.ratings import latest_ratings
from recengine.data.vocabulary import Vocabulary
from recengine.errors import InvalidInputError
from recengine.evaluation.answers import Answers
from recengine.evaluation.folds import Fold, HiddenRatings
from recengine.evaluation.metrics import ERRORS, Metric
from recengine.model import Model
from recengine.parallel.pool import Pool, single_threaded_blas
from recengine.scoring.shortlists import shortlister_for

_TIMED_LISTS = 5


def answer(model: Model, fold: Fold, metrics: Sequence[Metric], pool: Pool) -> Answers:
    """The lists and the predictions that these metrics need."""
    count = max(metric.cutoff for metric in metrics)
    items = np.zeros((len(fold), 0), np.int32)
    if count:
        allowed = None if fold.candidates is None else fold.candidates[: len(model.items)]
        shown = shown_to(model, fold.shown)
        found = model.rank(shown, count, fold.exclude_seen, pool, allowed).items
        items = np.pad(found, ((0, 0), (0, count - found.shape[1])), constant_values=-1)
    has_errors = any(metric.is_error for metric in metrics)
    return Answers(fold, items, _misses(model, fold) if has_errors else None)


def score_fold(model: Model, fold: Fold, metrics: Sequence[Metric], pool: Pool) -> dict[str, float]:
    return answer(model, fold, metrics, pool).values(metrics)


def answer_fully(model: Model, fold: Fold, asked: Sequence[Metric], pool: Pool) -> Answers:
    """Lists as long as these metrics need, and predictions if the model and the fold allow."""
    has_errors = model.predicts_ratings and fold.ratings is not None
    errors = [Metric(name) for name in ERRORS] if has_errors else []
    of_lists = [metric for metric in asked if not metric.is_error]
    return answer(model, fold, [*asked[0].with_siblings(), *of_lists, *errors], pool)


def list_milliseconds(model: Model, fold: Fold) -> float:
    """The median time to make one list of ten as the service does, from a history in memory."""
    shortlister, allowed = shortlister_for(model.scorer), np.ones(len(model.items), bool)
    lengths = np.diff(fold.shown.offsets)
    usual = np.argsort(lengths)[np.count_nonzero(lengths == 0) :]
    seconds = []
    with single_threaded_blas():
        for row in usual[(np.arange(_TIMED_LISTS) * 2 + 1) * len(usual) // (2 * _TIMED_LISTS)]:
            history, started = fold.shown.slice(row, row + 1), time.perf_counter()
            shortlister.for_history(history)(10, allowed, None)
            seconds.append(time.perf_counter() - started)
    return round(1000 * float(np.median(seconds)), 3)


def hidden_ratings(fold: Fold) -> HiddenRatings:
    if fold.ratings is None:
        raise InvalidInputError(
            "The held-out data has no new ratings to measure rmse or mae on. Add ratings, hold out "
            "other data, or choose a metric of lists, such as ndcg@10."
        )
    return fold.ratings


def answer_mean_rating(fold: Fold) -> Answers:
    """Always predicting the mean of the training ratings. It makes no lists."""
    mean = latest_ratings(fold.train.histories).values.mean(dtype=float)
    no_lists = np.zeros((len(fold), 0), np.int32)
    return Answers(fold, no_lists, mean - hidden_ratings(fold).hidden.values)


def _misses(model: Model, fold: Fold) -> Array:
    scorer, ratings = model.rating_scorer, hidden_ratings(fold)
    hidden = ratings.hidden
    items = np.where(hidden.items < len(model.items), hidden.items, -1)
    with single_threaded_blas():
        predicted = scorer.predict(shown_to(model, ratings.shown), hidden.rows, items, hidden.times)
    misses: Array = predicted - hidden.values
    return misses


def shown_to(model: Model, shown: Histories) -> Histories:
    if shown.item_count > len(model.items):  # the extra items are all hidden ones
        return replace(shown, item_count=len(model.items))
    return shown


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
    known = replace(model.histories.take(model.users.find_all(users)), item_count=len(items))
    described = _filled(known.properties, test.user_properties.take(test.users.find_all(users)))
    train = Dataset(users, items, known, user_properties=described)
    columns = test.histories.columns | {"items": items.find_all(test.items)[test.histories.items]}
    rows = users.find_all(test.users)[test.histories.rows]
    shape = len(users), len(items)
    held_out = Histories.from_events(rows, shape, test.histories.feedback, **columns)
    candidates = None
    if among is not None:
        candidates = np.isin(np.arange(len(items)), items.find(map(str, among)))
        held_out = held_out.where(candidates[held_out.items])
    fold = replace(Fold.of(train, held_out, None, np.random.default_rng(0)), candidates=candidates)
    if not len(fold) and not all(metric.is_error for metric in parsed):
        raise InvalidInputError("Nobody in the test data likes an item that is new to them.")
    return score_fold(model, fold, parsed, Pool())


def _filled(known: Properties | None, others: Properties) -> Properties:
    """`known`, with what it leaves unset taken from the same rows of `others`."""
    if known is None:
        return Properties.empty()
    filled = {
        name: pc.coalesce(column, others.columns[name])
        for name, column in known.columns.items()
        if others.types.get(name) == known.types[name]
    }
    return replace(known, columns=known.columns | filled)


def _union(first: Vocabulary, second: Vocabulary) -> Vocabulary:
    return Vocabulary(pa.concat_arrays([first.ids, second.ids]).unique())
