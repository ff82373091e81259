"""Parts of a fold that an average can hide: light and heavy users, head and tail items."""

from dataclasses import dataclass

import numpy as np

from recengine.arrays import Array
from recengine.evaluation.folds import Fold

_HEAD_SHARE = 0.2  # of the items that anyone likes


@dataclass(frozen=True, eq=False)
class Segment:
    """The masks cover all of the dataset's users and items."""

    name: str
    description: str
    users: Array
    items: Array


def everything(fold: Fold) -> Segment:
    return Segment(
        "all", "", np.ones(len(fold.train.users), bool), np.ones(fold.hidden.width, bool)
    )


def segments_of(fold: Fold) -> list[Segment]:
    whole = everything(fold)

    events = np.diff(fold.train.histories.offsets)
    np.maximum.at(events, fold.users, np.diff(fold.shown.offsets))
    median = int(np.median(events[np.unique(fold.users)]))
    is_light = events <= median

    likes = np.bincount(fold.train.histories.liked.columns, minlength=fold.hidden.width)
    head_size = max(1, round(_HEAD_SHARE * np.count_nonzero(likes)))
    is_head = np.zeros(len(likes), bool)
    is_head[np.argsort(-likes, kind="stable")[:head_size]] = True
    tail_size = len(likes) - head_size

    return [
        Segment("lightUsers", f"users with up to {median:,} events", is_light, whole.items),
        Segment("heavyUsers", f"users with over {median:,} events", ~is_light, whole.items),
        Segment("headItems", f"the {head_size:,} most popular items", whole.users, is_head),
        Segment("tailItems", f"the other {tail_size:,} items", whole.users, ~is_head),
    ]
