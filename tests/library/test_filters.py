import numpy as np
import pytest

from recengine import Dataset
from recengine.errors import InvalidInputError
from recengine.filters import Filters

DAYS = Dataset.from_frame(
    {
        "user": ["ann", "ann", "bo", "bo", "cy"],
        "item": ["tea", "jam", "tea", "rye", "tea"],
        "timestamp": ["2024-01-01", "2024-01-10", "2024-01-20", "2024-01-30", ""],
    }
)


def pairs(data):
    return set(
        zip(data.users.at(data.histories.rows), data.items.at(data.histories.items), strict=True)
    )


def sampled(ids, **options):
    data = Dataset.from_frame({"user": ids, "item": ["tea"] * len(ids)})
    return {user for user, _ in pairs(Filters(**options).apply(data))}


def test_no_filter_leaves_the_data_alone():
    assert Filters(seed=3).apply(DAYS) is DAYS


def test_a_time_far_ahead_does_not_move_the_last_days():
    days = ["2024-01-01", "2024-01-30", "9999-12-31"]
    data = Dataset.from_frame({"user": days, "item": ["tea"] * 3, "timestamp": days})
    assert {user for user, _ in pairs(Filters(last_days=5).apply(data))} == set(days[1:])


def test_both_minimums_hold_and_nothing_more_is_lost():
    matrix = np.random.default_rng(0).random((80, 60)) < 0.08
    kept = Filters(min_user_events=4, min_item_events=4).apply(Dataset.from_matrix(matrix))
    for _ in range(80):
        matrix &= (matrix.sum(axis=1, keepdims=True) >= 4) & (matrix.sum(axis=0) >= 4)
    assert pairs(kept) == {(str(user), str(item)) for user, item in np.argwhere(matrix)} != set()
    assert (len(kept.users), len(kept.items)) == (matrix.any(1).sum(), matrix.any(0).sum())


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"since": "2024-01-10", "until": "2024-01-30"}, {("ann", "jam"), ("bo", "tea")}),
        ({"since": "2024-01-30T01:00:00+01:00"}, {("bo", "rye")}),
        ({"lastDays": 11}, {("bo", "tea"), ("bo", "rye")}),
        ({"lastDays": 1, "until": "2024-01-15"}, {("ann", "jam")}),
        ({"until": "2024-01-02"}, {("ann", "tea")}),
    ],
)
def test_a_window_keeps_its_events_and_every_item(options, expected):
    kept = Filters.parse(options).apply(DAYS)
    assert (pairs(kept), len(kept.items)) == (expected, 3)


def test_ids_can_keep_their_positions():
    kept = Filters(min_item_events=2).apply(DAYS, keep_ids=True)
    assert (kept.users, kept.items, kept.event_count) == (DAYS.users, DAYS.items, 3)


def test_properties_follow_their_rows():
    data = DAYS.with_items({"item": ["rye", "tea"], "price": [2, 3]})
    data = data.with_users({"user": ["cy", "bo"], "age": [30, 40]})
    kept = Filters(min_item_events=1, since="2024-01-15").apply(data)
    assert kept.item_properties.to_rows() == [{"price": 3}, {"price": 2}]
    assert kept.user_properties.to_rows() == [{"age": 40}]


def test_a_sample_depends_on_ids_and_seed_but_not_on_order():
    ids = [str(number) for number in range(1000)]
    tenth = sampled(ids, sample_users=0.1)
    assert len(tenth) == 100
    assert tenth == sampled(ids[::-1], sample_users=100)
    assert len(tenth & sampled(ids, sample_users=0.1, seed=1)) < 25
    assert 30 < sum(int(user) < 500 for user in tenth) < 70


@pytest.mark.parametrize(
    ("options", "data", "named"),
    [
        ({"minUserEvents": 9}, DAYS, "Loosen minUserEvents"),
        ({"lastDays": 9}, Dataset.from_matrix([[1]]), "timestamp"),
        ({"since": "2024-02-01", "until": "2024-01-01"}, DAYS, "before"),
        ({"sampleUsers": 1}, DAYS, "share below 1"),
    ],
)
def test_an_unusable_filter_is_explained(options, data, named):
    with pytest.raises(InvalidInputError, match=named):
        Filters.parse(options).apply(data)
