"""Small generated data sets that several test files share."""

import numpy as np

from recengine import Dataset
from recengine.data.feedback import Feedback, Kind
from recengine.data.histories import Histories
from recengine.data.properties import Properties
from recengine.data.vocabulary import Vocabulary

GROUPS, ITEMS_A_GROUP = 3, 20


def grouped_matrix(users=150, seed=0):
    """User u likes about half of the items of group u % 3, and nothing else."""
    rng = np.random.default_rng(seed)
    own = np.arange(users)[:, None] % GROUPS == np.arange(GROUPS * ITEMS_A_GROUP) // ITEMS_A_GROUP
    return own & (rng.random(own.shape) < 0.5)


def group_of(item):
    return int(item) // ITEMS_A_GROUP


def data_for(needs, liked, disliked=False):
    """The `liked` cells as events, with what an algorithm `needs`. Ids are the indices, as text.

    As ratings, likes are 4 or 5 stars, and the `disliked` cells 1 or 2. An order is random.
    Properties tell each item's and user's group.
    """
    rng = np.random.default_rng(0)
    liked = np.asarray(liked, bool)
    users, items = np.nonzero(liked | (disliked if "ratings" in needs else False))
    columns, feedback = {"items": items}, Feedback()
    if "ratings" in needs:
        columns["values"] = 1 + 3 * liked[users, items] + rng.integers(2, size=len(users))
        columns["kinds"] = np.full(len(users), Kind.RATING)
        feedback = Feedback(rating_scale=(1, 5))
    if "order" in needs:
        columns["times"] = 1_000_000 * (1_700_000_000 + rng.permutation(len(users)))
    user_count, item_count = liked.shape
    item_groups = np.arange(item_count) // ITEMS_A_GROUP
    return Dataset(
        Vocabulary.numbered(user_count),
        Vocabulary.numbered(item_count),
        Histories.from_events(users, liked.shape, feedback, **columns),
        _properties(item_groups if "item properties" in needs else []),
        _properties(np.arange(user_count) % GROUPS if "user properties" in needs else []),
    )


def grouped_data(needs, users=150):
    """`grouped_matrix` with what is needed. Users dislike a fifth of the other groups' items."""
    liked = grouped_matrix(users)
    foreign = np.arange(users)[:, None] % GROUPS != np.arange(liked.shape[1]) // ITEMS_A_GROUP
    return data_for(needs, liked, foreign & (np.random.default_rng(1).random(liked.shape) < 0.2))


def _properties(groups):
    rows = [{"tags": [f"group{group}"], "size": row % 2} for row, group in enumerate(groups)]
    return Properties.from_rows({"tags": "set", "size": "int"} if rows else {}, rows)


def timed_data(users=300, seed=0):
    """`grouped_matrix` as events at distinct times, a fifth of them repeated later or earlier."""
    rng = np.random.default_rng(seed)
    pairs = np.argwhere(grouped_matrix(users, seed))
    pairs = np.concatenate([pairs, pairs[::5]])
    times = 1_700_000_000 + 60 * rng.permutation(len(pairs))
    return Dataset.from_frame({"user": pairs[:, 0], "item": pairs[:, 1], "timestamp": times})


def events_of(data):
    """Each event as (user, item, kind, value, time), sorted."""
    histories = data.histories
    ids = data.users.at(histories.rows), data.items.at(histories.items)
    columns = (column.tolist() for column in (histories.kinds, histories.values, histories.times))
    return sorted(zip(*ids, *columns, strict=True))


def likes_of(data):
    """The strength of each liked (user, item)."""
    liked = data.histories.liked
    pairs = zip(data.users.at(liked.rows), data.items.at(liked.columns), strict=True)
    return dict(zip(pairs, liked.strengths.tolist(), strict=True))
