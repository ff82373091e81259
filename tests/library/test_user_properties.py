"""A user's properties stay with their history, wherever it goes."""

import numpy as np

from recengine import Dataset
from recengine.data.histories import Histories

DATA = Dataset.from_frame({"user": ["ann", "bo", "bo"], "item": ["tea", "jam", "tea"]}).with_users(
    {"user": ["cy", "bo", "ann"], "age": [50, 40, 30]}
)


def ages(histories):
    return [row["age"] for row in histories.properties.to_rows()]


def test_properties_follow_the_rows_that_are_selected():
    assert ages(DATA.histories) == [30, 40, 50]
    assert ages(DATA.histories.take(np.array([2, 0, 0]))) == [50, 30, 30]
    assert ages(DATA.histories.slice(1, 100)) == [40, 50]
    assert ages(DATA.where(np.zeros(3, bool)).histories) == [30, 40, 50]


def test_an_unknown_row_has_neither_events_nor_properties():
    taken = DATA.histories.take(np.array([-1, 1, -1, 0]))
    assert np.diff(taken.offsets).tolist() == [0, 2, 0, 1]
    assert ages(taken) == [None, 40, None, 30]


def test_properties_survive_storage(tmp_path):
    DATA.save(tmp_path / "data")
    assert ages(Dataset.load(tmp_path / "data").histories) == [30, 40, 50]
    assert ages(Histories.from_content(DATA.histories.to_content())) == [30, 40, 50]
