"""Scoring a model on a fold, through the same ranking that serves it."""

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
from recengine.evaluation.folds import Fold, HiddenRatings
from recengine.evaluation.metrics import COVERAGE, ERRORS, PER_LIST, Metric
from recengine.model import Model
from recengine.parallel.pool import Pool, single_threaded_blas


def score_fold(model: Model, fold: Fold, metrics: Sequence[Metric], pool: Pool) -> dict[str, float]:
    of_lists = [metric for metric in metrics if not metric.is_error]
    values = _score_lists(model, fold, of_lists, pool) if of_lists else {}
    if len(of_lists) < len(metrics):
        values |= _score_ratings(model, fold)
    return {str(metric): values[str(metric)] for metric in metrics}


def score_fully(model: Model, fold: Fold, metric: Metric, pool: Pool) -> dict[str, float]:
    """This metric, and every other that applies to the model and the fold."""
    has_errors = metric.is_error or (model.predicts_ratings and fold.ratings is not None)
    errors = [Metric(name) for name in ERRORS] if has_errors else []
    return score_fold(model, fold, metric.with_siblings() + errors, pool)


def hidden_ratings(fold: Fold) -> HiddenRatings:
    if fold.ratings is None:
        raise InvalidInputError(
            "The held-out data has no new ratings to measure rmse or mae on. Add ratings, hold out "
            "other data, or choose a metric of lists, such as ndcg@10."
        )
    return fold.ratings


def score_mean_rating(fold: Fold) -> dict[str, float]:
    """The errors of always predicting the mean of the training ratings."""
    mean = latest_ratings(fold.train.histories).values.mean(dtype=float)
    return _errors(mean - hidden_ratings(fold).hidden.values)


def _score_ratings(model: Model, fold: Fold) -> dict[str, float]:
    scorer, ratings = model.rating_scorer, hidden_ratings(fold)
    hidden = ratings.hidden
    items = np.where(hidden.items < len(model.items), hidden.items, -1)
    with single_threaded_blas():
        predicted = scorer.predict(
            _for_model(ratings.shown, model), hidden.rows, items, hidden.times
        )
    return _errors(predicted - hidden.values)


def _errors(misses: Array) -> dict[str, float]:
    return {name: error(misses) for name, error in ERRORS.items()}


def _for_model(shown: Histories, model: Model) -> Histories:
    if shown.item_count > len(model.items):  # the extra items are all hidden ones
        return replace(shown, item_count=len(model.items))
    return shown


def _score_lists(
    model: Model, fold: Fold, metrics: Sequence[Metric], pool: Pool
) -> dict[str, float]:
    """Each metric's mean over users; a user with several lists counts once."""
    longest = max(metric.cutoff for metric in metrics)
    shown = _for_model(fold.shown, model)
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
