"""The folds of a search. They follow from the data and the plan, so every worker gets the same."""

from dataclasses import replace

import numpy as np

from recengine.data.dataset import Dataset
from recengine.data.ratings import has_times
from recengine.data.vocabulary import Vocabulary
from recengine.evaluation.folds import sample
from recengine.evaluation.splits import Folds, Split, make_folds
from recengine.search.auto.shape import Shape
from recengine.search.plan import Plan

_SCORINGS_A_BUDGET = 24
_FEWEST_LISTS = 1000
# Trials learn from at most this many events for each second of the budget, which allows dozens.
_EVENTS_A_SECOND = 40_000
_NEVER_SAMPLED_EVENTS = 1_000_000


def folds_of(data: Dataset, plan: Plan) -> Folds:
    seed = plan.seed or 0
    if not plan.is_automatic:
        return make_folds(data, plan.split, seed)
    seconds = plan.horizon(data)
    folds = make_folds(data, _suited_split(data, plan.split, seconds), seed)
    most = max(_NEVER_SAMPLED_EVENTS, _EVENTS_A_SECOND * seconds)
    if (share := most / folds.validation.train.event_count) >= 1:
        return folds
    train = _some_users(folds.validation.train, share, np.random.default_rng(seed))
    return replace(folds, validation=replace(folds.validation, train=train))


def _suited_split(data: Dataset, split: Split, seconds: float) -> Split:
    """Of the splits that need no times, `random` tells most for each list that is made."""
    if split.method is None and not has_times(data.histories):
        split = split.model_copy(update={"method": "random"})
    if "max_lists" in split.model_fields_set:
        return split
    lists = int(seconds / _SCORINGS_A_BUDGET / Shape.of(data).list_seconds)
    return split.model_copy(update={"max_lists": min(split.max_lists, max(_FEWEST_LISTS, lists))})


def _some_users(data: Dataset, share: float, rng: np.random.Generator) -> Dataset:
    """Thesis 4.2. Models score histories, so those who are scored need not be among them."""
    active = np.flatnonzero(data.histories.liked.lengths)
    rows = sample(active, max(1, round(share * len(active))), rng)
    users, described = Vocabulary(data.users.ids.take(rows)), data.user_properties.take(rows)
    return replace(
        data, users=users, histories=data.histories.take(rows), user_properties=described
    )
