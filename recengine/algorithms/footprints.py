"""What each algorithm would take to train on datasets of two stated sizes, to compare them by."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from recengine.algorithms.registry import ALGORITHMS
from recengine.data.dataset import Dataset
from recengine.data.feedback import Feedback
from recengine.data.histories import Histories
from recengine.data.properties import Properties
from recengine.data.vocabulary import Vocabulary

_SIZES = [(10_000, 2000, 100_000), (100_000, 50_000, 1_000_000)]
_DESCRIPTION = "x" * 100


class Footprint(NamedTuple):
    users: int
    items: int
    events: int
    bytes: int


@cache
def footprints() -> dict[str, list[Footprint]]:
    """With default parameters, and a line of text as the properties of an algorithm that needs any."""
    found: dict[str, list[Footprint]] = {name: [] for name in ALGORITHMS}
    for size in _SIZES:
        plain = _dataset(*size)
        described = replace(
            plain,
            item_properties=_texts(len(plain.items)),
            user_properties=_texts(len(plain.users)),
        )
        for name, algorithm in ALGORITHMS.items():
            needs_text = {"item properties", "user properties"} & set(algorithm.needs)
            needed = algorithm.memory(described if needs_text else plain, algorithm.parse({}))
            found[name].append(Footprint(*size, needed))
    return found


def _dataset(users: int, items: int, events: int) -> Dataset:
    offsets = np.linspace(0, events, users + 1).astype(np.int64)
    histories = Histories.from_sorted(offsets, items, Feedback(), items=np.arange(events) % items)
    return Dataset(Vocabulary.numbered(users), Vocabulary.numbered(items), histories)


def _texts(count: int) -> Properties:
    one = Properties.from_rows({"text": "string"}, [{"text": _DESCRIPTION}])
    return one.take(np.zeros(count, np.int64))
