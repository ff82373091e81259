"""A small shop with three departments, whose customers each keep to one."""

import numpy as np

from recengine import Dataset
from recengine.data.properties import Properties
from recengine.data.vocabulary import Vocabulary
from tests.library.examples import GROUPS, ITEMS_A_GROUP, group_of, grouped_matrix

MATRIX = grouped_matrix()
IDS = [str(item) for item in range(GROUPS * ITEMS_A_GROUP)]
USERS = [str(user) for user in range(len(MATRIX))]

WORDS = [
    ["kettle", "teapot", "saucer", "spoon", "mug", "ladle"],
    ["tent", "rope", "lantern", "compass", "boot", "map"],
    ["violin", "drum", "flute", "piano", "trumpet", "harp"],
]
TYPES = {"title": "string", "tags": "set", "price": "double", "look": "vector"}


def _describe(item):
    group, rng = group_of(item), np.random.default_rng(int(item))
    return {
        "title": "The " + " and ".join(rng.choice(WORDS[group], 3, replace=False)),
        "tags": [f"aisle{group}", f"brand{rng.integers(4)}"],
        "price": 10.0 + 20 * group + rng.random(),
        "look": (np.eye(8)[group] + rng.normal(0, 0.1, 8)).tolist(),
    }


ROWS = [_describe(item) for item in IDS]


def shop(types=TYPES, rows=ROWS, matrix=MATRIX):
    properties = Properties.from_rows(types, rows)
    return Dataset.from_matrix(matrix).with_item_properties(Vocabulary(IDS), properties)


def adding(model, types=TYPES, **rows):
    return model.with_items(Vocabulary(list(rows)), Properties.from_rows(types, [*rows.values()]))


def share_from_own_group(model):
    lists = model.recommend(USERS, count=3)
    return np.mean(
        [group_of(i) == user % GROUPS for user, items in enumerate(lists) for i in items]
    )
