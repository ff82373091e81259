"""A metric of a model's answers with each user's part in it, so that it can have an interval."""

import numpy as np

from recengine.arrays import Array
from recengine.evaluation.answers import Answers
from recengine.evaluation.comparison import Estimate
from recengine.evaluation.evaluator import hidden_ratings
from recengine.evaluation.metrics import COVERAGE, PER_LIST, Metric
from recengine.evaluation.segments import Segment


def estimate(answers: Answers, metric: Metric, segment: Segment) -> Estimate | None:
    """None if the answers have no such metric, or the segment has nothing hidden."""
    if metric.is_error:
        return _error(answers, metric, segment)
    if not answers.items.shape[1]:
        return None
    if metric.name == COVERAGE:
        return _coverage(answers, metric)
    users, hidden = answers.fold.users, answers.fold.hidden
    wanted = np.bincount(hidden.rows[segment.items[hidden.columns]], minlength=len(users))
    lists = np.flatnonzero(segment.users[users] & (wanted > 0))
    if not len(lists):
        return None
    places = lists, slice(metric.cutoff)
    hits = answers.hits[places] & segment.items[answers.items[places]]
    sums, counts = _by_user(users[lists], PER_LIST[metric.name](hits, wanted[lists]))
    return Estimate(float((sums / counts).mean()), sums / counts)


def _error(answers: Answers, metric: Metric, segment: Segment) -> Estimate | None:
    if answers.misses is None:
        return None
    ratings = hidden_ratings(answers.fold)
    users = ratings.users[ratings.hidden.rows]
    chosen = segment.users[users] & segment.items[ratings.hidden.items]
    if not chosen.any():
        return None
    is_squared = metric.name == "rmse"
    losses = np.abs(answers.misses[chosen], dtype=float) ** (2 if is_squared else 1)
    mean = Estimate.of_ratio(*_by_user(users[chosen], losses))
    return mean.square_root() if is_squared else mean


def _coverage(answers: Answers, metric: Metric) -> Estimate:
    """By the jackknife: a user's influence is the items that only their lists hold."""
    items, width = answers.items[:, : metric.cutoff], answers.fold.hidden.width
    distinct, owners = np.unique(answers.fold.users, return_inverse=True)
    users, shown = np.divmod(np.unique((owners[:, None] * width + items)[items >= 0]), width)
    audiences = np.bincount(shown, minlength=width)
    alone = np.bincount(users[audiences[shown] == 1], minlength=len(distinct))
    value = answers.value(metric)
    an_item = value / max(1, int(np.count_nonzero(audiences)))
    return Estimate(value, alone * an_item * (len(distinct) - 1))


def _by_user(users: Array, values: Array) -> tuple[Array, Array]:
    """The sum and the number of each user's values."""
    _, owners, counts = np.unique(users, return_inverse=True, return_counts=True)
    return np.bincount(owners, values), counts
