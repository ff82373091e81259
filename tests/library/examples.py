"""Small generated data sets that several test files share."""

import numpy as np

from recengine import Dataset

GROUPS, ITEMS_A_GROUP = 3, 20


def grouped_matrix(users=150, seed=0):
    """User u likes about half of the items of group u % 3, and nothing else."""
    rng = np.random.default_rng(seed)
    own = np.arange(users)[:, None] % GROUPS == np.arange(GROUPS * ITEMS_A_GROUP) // ITEMS_A_GROUP
    return own & (rng.random(own.shape) < 0.5)


def group_of(item):
    return int(item) // ITEMS_A_GROUP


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
